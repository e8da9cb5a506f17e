// Starts the page, for the profile that it holds or else for the server's store.

import { reason } from "#api";
import { say } from "#dom";
import { History } from "#history";
import { bindKeys } from "#keys";
import { unpack } from "#profile";
import * as state from "#state";
import * as theme from "#theme";
import { Viewer } from "#viewer";

const viewer = new Viewer();
const held = document.getElementById("data")?.textContent;
const source = held ? embedded(held) : new History(render);
let renders = 0;

/** @param {string} base64 */
function embedded(base64) {
  const profile = fetch(`data:application/gzip;base64,${base64}`).then(unpack);
  return { load: () => profile };
}

async function render() {
  const turn = ++renders;
  theme.apply();
  document.body.ariaBusy = "true";
  let failure = "";
  try {
    const profile = await source.load();
    if (turn === renders) viewer.render(profile);
  } catch (error) {
    failure = `Cannot show the profile: ${reason(error)}`;
  }
  if (turn !== renders) return;
  if (failure) viewer.clear();
  say("failure", failure);
  document.body.ariaBusy = "false";
}

state.watch(render);
theme.watch(render);
bindKeys(viewer);
render();
