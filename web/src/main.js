// Starts the page.

import { part } from "#dom";
import { bindKeys } from "#keys";
import { unpack } from "#profile";
import * as state from "#state";
import * as theme from "#theme";
import { Viewer } from "#viewer";

const viewer = new Viewer();

function render() {
  theme.apply();
  viewer.render();
}

/** @param {Promise<Response>} response */
async function open(response) {
  document.body.ariaBusy = "true";
  try {
    viewer.profile = await unpack(await response);
    render();
  } catch (error) {
    part("failure").textContent =
      `Cannot show the profile: ${error instanceof Error ? error.message : error}`;
  }
  document.body.ariaBusy = "false";
}

state.watch(render);
theme.watch(render);
addEventListener("resize", render);
bindKeys(viewer);
render();
open(fetch(`data:application/gzip;base64,${part("data").textContent?.trim()}`));
