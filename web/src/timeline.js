// The timeline: drag to choose a range, with Shift to choose the one that it is compared with.

import { find, make, part } from "#dom";
import { word } from "#ranges";
import * as state from "#state";
import { legendEntry } from "#summary";
import { token } from "#theme";
import { axis, paint, series } from "#timeline-paint";
import * as tooltip from "#tooltip";
import { moment, percent } from "#units";

/** @import { Chart } from "#timeline-paint" */

/** A shorter drag, in pixels, is a click. */
const SHORTEST_DRAG = 4;

const canvas = find("timeline", HTMLCanvasElement);
/** @type {Chart | undefined} */
let chart;
/** @type {{key: "range" | "baseline", x: number} | undefined} */
let drag;

/** @param {Chart} next */
export function showTimeline(next) {
  chart = next;
  const entries = series(chart.timeline).map(({ colour, name }) => legendEntry(colour, name));
  if (chart.timeline.covered.includes(0)) {
    const stripes = `repeating-linear-gradient(135deg, ${token("muted")} 0 1px, transparent 0 3px)`;
    entries.push(legendEntry(stripes, "not recorded"));
  }
  part("timeline-legend").replaceChildren(...entries);
  paint(canvas, chart);
}

canvas.onpointerdown = (event) => {
  if (event.button !== 0) return;
  drag = { key: event.shiftKey ? "baseline" : "range", x: event.offsetX };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (!chart) return;
  if (drag) paint(canvas, { ...chart, [drag.key]: dragged(chart, drag.x, event.offsetX) });
  tooltip.show(describeStep(chart, event.offsetX), event.clientX, event.clientY);
};
canvas.onpointerup = (event) => {
  if (!chart || !drag) return;
  const isClick = Math.abs(event.offsetX - drag.x) < SHORTEST_DRAG;
  paint(canvas, chart);
  state.set({ [drag.key]: isClick ? "" : word(dragged(chart, drag.x, event.offsetX)) });
  drag = undefined;
};
canvas.onpointercancel = () => (drag = undefined);
canvas.onpointerleave = tooltip.hide;

/**
 * The step of the timeline at a distance from the canvas's left edge.
 * @param {Chart} chart
 * @param {number} x
 */
function stepAt({ timeline, window }, x) {
  const { since_ms, step_ms, covered } = timeline;
  const index = Math.min(
    covered.length - 1,
    Math.floor((axis(canvas, window).time(x) - since_ms) / step_ms),
  );
  return { index, since: since_ms + index * step_ms, until: since_ms + (index + 1) * step_ms };
}

/**
 * @param {Chart} chart
 * @param {number} from
 * @param {number} to
 */
function dragged(chart, from, to) {
  return {
    since: stepAt(chart, Math.min(from, to)).since,
    until: stepAt(chart, Math.max(from, to)).until,
  };
}

/**
 * @param {Chart} chart
 * @param {number} x
 */
function describeStep(chart, x) {
  const { index, since, until } = stepAt(chart, x);
  const covered = chart.timeline.covered[index];
  /** @type {(...cells: (Node | string)[]) => HTMLElement} */
  const row = (...cells) => make("tr", {}, make("th", {}, cells[0]), make("td", {}, cells[1]));
  const busy = series(chart.timeline)
    .filter(({ cpus }) => cpus[index] > 0)
    .map(({ name, cpus, colour }) =>
      row(legendEntry(colour, name), `${cpus[index].toFixed(2)} CPUs`),
    );
  const crashed = chart.crashes
    .filter(({ time_ms }) => time_ms >= since && time_ms < until)
    .slice(0, 5)
    .map(({ comm, signal }) => row(`▼ ${comm}`, signal));
  const recorded = covered === 0 ? "Not recorded" : `${percent(covered)} of this time was recorded`;
  return [
    make("b", {}, `${moment(since)} – ${moment(until).slice(11)}`),
    make("div", { className: "muted" }, covered < 0.95 ? recorded : ""),
    make("table", {}, ...busy, ...crashed),
  ];
}
