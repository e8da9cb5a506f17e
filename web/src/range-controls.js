// The buttons and fields around the timeline.

import { address, bounds } from "#api";
import { find, make, part } from "#dom";
import { picker } from "#pickers";
import { DEFAULT_PRESET, pair, PRESETS, word } from "#ranges";
import * as state from "#state";
import { moment } from "#units";

/** @import { Range } from "#api" */
/** @import { Ranges } from "#ranges" */

const presets = Object.keys(PRESETS).map((name) =>
  make("button", { value: name, onclick: () => state.set({ window: name, range: "" }) }, name),
);
part("windows").append(...presets);

/** @param {string[]} hosts */
export function showHosts(hosts) {
  const options = [new Option("all", ""), ...hosts.map((host) => new Option(host, host))];
  part("hosts").replaceChildren(hosts.length > 1 ? picker("host", options, state.get("host")) : "");
}

/** @param {Ranges} ranges */
export function showRanges(ranges) {
  const { window, range, baseline } = ranges;
  for (const preset of presets) {
    preset.ariaPressed = String(preset.value === (state.get("window") || DEFAULT_PRESET));
  }
  bindFields("range", range ?? window);
  part("baseline").hidden = !baseline;
  if (baseline) bindFields("baseline", baseline);

  const zoom = part("zoom-timeline");
  zoom.hidden = !range;
  zoom.onclick = () => range && state.set({ window: word(range), range: "" });
  const compare = part("compare");
  compare.textContent = baseline ? "Stop comparing" : "Compare";
  compare.onclick = () => state.set(baseline ? { baseline: "" } : pair(ranges));
  const query = { ...bounds(range ?? window), host: state.get("host") };
  find("download", HTMLAnchorElement).href = address("api/v1/pprof", query);
}

/**
 * @param {"range" | "baseline"} key
 * @param {Range} range
 */
function bindFields(key, range) {
  for (const end of /** @type {const} */ (["since", "until"])) {
    const field = find(`${key}-${end}`, HTMLInputElement);
    field.value = moment(range[end]);
    field.setCustomValidity("");
    field.oninput = () => field.setCustomValidity("");
    field.onchange = () => {
      // A time alone keeps the date that was there.
      const text = field.value.trim().replace(/^(?=\d+:)/, moment(range[end]).slice(0, 11));
      const next = { ...range, [end]: new Date(text.replace(/^[\d-]+$/, "$& 00:00")).getTime() };
      if (next.since >= 0 && next.since < next.until) return state.set({ [key]: word(next) });
      field.setCustomValidity(
        "Give a time such as 03:12 or 2026-03-01 03:12:00, with the start before the end.",
      );
      field.reportValidity();
    };
  }
}
