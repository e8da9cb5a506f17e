// A store: asks the server for the times that the URL names, and shows the answers.

import { address, bounds, get } from "#api";
import { showCrashes } from "#crashes";
import { part } from "#dom";
import { Latest } from "#latest";
import { unpack } from "#profile";
import { showHosts, showRanges } from "#range-controls";
import * as ranges from "#ranges";
import * as state from "#state";
import { showTimeline } from "#timeline";
import { counted } from "#units";

/** @import { Crash, Extent, Timeline } from "#api" */
/** @import { Profile } from "#profile" */

export class History {
  #refreshes = 0;
  /** @type {Latest<Promise<Extent>>} */
  #extent = new Latest();
  /** @type {Latest<Promise<[Timeline, {crashes: Crash[], total: number}]>>} */
  #chart = new Latest();
  /** @type {Latest<Promise<Profile>>} */
  #profile = new Latest();
  /** @type {Latest<void>} */
  #hosts = new Latest();

  /** @param {() => void} render */
  constructor(render) {
    part("history").hidden = false;
    part("refresh").onclick = () => {
      this.#refreshes++;
      render();
    };
  }

  /** Draws the timeline, and gives the profile of the chosen range. */
  async load() {
    const host = state.get("host");
    /** @type {(path: string, query: Record<string, string>, signal: AbortSignal) => Promise<any>} */
    const ask = async (path, query, signal) =>
      (await get(address(`api/v1/${path}`, query), signal)).json();

    const extent = await this.#extent.get([this.#refreshes], (stale) => ask("history", {}, stale));
    const { since_ms: since, until_ms: until, hosts } = extent;
    if (since === null || until === null)
      throw new Error("the store is empty so far; refresh after the first interval");
    const chosen = ranges.read({ since, until });
    this.#hosts.get([extent, host], () => showHosts(hosts));
    showRanges(chosen);

    const window = { ...bounds(chosen.window), host };
    const chart = this.#chart.get([extent, JSON.stringify(window)], (stale) =>
      Promise.all([ask("timeline", window, stale), ask("crashes", window, stale)]),
    );
    const shown = {
      ...bounds(chosen.range ?? chosen.window),
      ...bounds(chosen.baseline, "baseline_"),
      host,
    };
    const profile = this.#profile.get([extent, JSON.stringify(shown)], async (stale) => {
      const profile = await unpack(await get(address("page-data", shown), stale));
      if (!host && hosts.length > 1) {
        Object.assign(profile.after.about, { host: counted(hosts.length, "host"), kernel: "" });
      }
      // The server has applied the choice of host.
      return { ...profile, facets: profile.facets.filter(({ key }) => key !== "host") };
    });
    const drawn = chart.then(([timeline, { crashes, total }]) => {
      const { since, until } = chosen.window;
      const oneGap = { since_ms: since, step_ms: until - since, covered: [0], processes: [] };
      showTimeline({ ...chosen, timeline: timeline.covered.length ? timeline : oneGap, crashes });
      showCrashes(crashes, total);
    });
    return (await Promise.all([profile, drawn]))[0];
  }
}
