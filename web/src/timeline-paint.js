// Drawing CPU use over time.

import { moment } from "#clock";
import { blank } from "#dom";
import { FONT } from "#label";
import { seriesColour, token } from "#theme";

/** @import { Crash, Range, Timeline } from "#api" */
/** @import { Ranges } from "#ranges" */

/** @typedef {Ranges & {timeline: Timeline, crashes: Crash[]}} Chart */

const MARGIN = { left: 36, right: 6, top: 14, bottom: 18 };
const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const TICK_SECONDS = [
  1,
  5,
  15,
  30,
  MINUTE,
  5 * MINUTE,
  15 * MINUTE,
  30 * MINUTE,
  HOUR,
  3 * HOUR,
  6 * HOUR,
  12 * HOUR,
  DAY,
];
const TICK_ROOM = 80;
const MARKER_REACH = 7;

/**
 * Converts between time and the distance from the canvas's left edge.
 * @param {HTMLCanvasElement} canvas
 * @param {Range} window
 */
export function axis({ clientWidth }, { since, until }) {
  const msPerPixel = (until - since) / (clientWidth - MARGIN.left - MARGIN.right);
  const within = (/** @type {number} */ ms) => Math.min(until, Math.max(since, ms));
  return {
    msPerPixel,
    x: (/** @type {number} */ ms) => MARGIN.left + (within(ms) - since) / msPerPixel,
    time: (/** @type {number} */ x) => within(since + (x - MARGIN.left) * msPerPixel),
  };
}

/** @param {Timeline} timeline */
export function series({ processes }) {
  return processes.map(({ name, cpus }, i) => ({
    name,
    cpus,
    colour: name === "[other]" ? token("strip") : seriesColour(i),
  }));
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Chart} chart
 */
export function paint(canvas, { timeline, crashes, window, range, baseline }) {
  const context = blank(canvas);
  const { x, msPerPixel } = axis(canvas, window);
  const floor = canvas.clientHeight - MARGIN.bottom;
  const height = floor - MARGIN.top;
  const layers = series(timeline);
  const totals = timeline.covered.map((_, i) => layers.reduce((sum, { cpus }) => sum + cpus[i], 0));
  const ceiling = roundUp(Math.max(0.01, ...totals));
  const [line, muted, card, more] = ["line", "muted", "card", "more"].map(token);
  const edge = (/** @type {number} */ step) =>
    Math.round(x(timeline.since_ms + step * timeline.step_ms));
  /** @type {(colour: string | CanvasPattern, ...box: [number, number, number, number]) => void} */
  const fill = (colour, ...box) => {
    context.fillStyle = colour;
    context.fillRect(...box);
  };
  /** @type {(colour: string, align: CanvasTextAlign, ...text: [string, number, number]) => void} */
  const write = (colour, align, ...text) => {
    Object.assign(context, { fillStyle: colour, textAlign: align, font: FONT });
    context.fillText(...text);
  };

  for (const part of [0, 0.5, 1]) {
    const y = Math.round(floor - part * height);
    fill(line, MARGIN.left, y, canvas.clientWidth, 1);
    write(muted, "right", String(ceiling * part), MARGIN.left - 5, y + 4);
  }
  for (const { ms, label } of ticks(window, msPerPixel)) {
    fill(muted, Math.round(x(ms)), floor, 1, 4);
    if (x(ms) < canvas.clientWidth - 28) write(muted, "center", label, x(ms), floor + 16);
  }

  const gap = context.createPattern(hatching(), "repeat") ?? line;
  timeline.covered.forEach((covered, i) => {
    const [left, width] = [edge(i), edge(i + 1) - edge(i)];
    if (covered === 0) return fill(gap, left, MARGIN.top, width, height);
    let y = floor;
    for (const { cpus, colour } of layers) {
      const size = (cpus[i] / ceiling) * height;
      fill(colour, left, (y -= size), width > 3 ? width - 1 : width, size);
    }
  });

  if (range || baseline) {
    const lit = [range ?? window, baseline ?? []].flat().sort((a, b) => a.since - b.since);
    let from = MARGIN.left;
    context.globalAlpha = 0.62;
    for (const { since, until } of [...lit, { since: window.until, until: window.until }]) {
      fill(card, from, MARGIN.top, Math.max(0, x(since) - from), height);
      from = Math.max(from, x(until));
    }
    context.globalAlpha = 1;
  }
  for (const { chosen, colour, label } of [
    { chosen: baseline, colour: token("less"), label: "before" },
    { chosen: range, colour: baseline ? more : token("ink"), label: baseline ? "after" : "" },
  ]) {
    if (!chosen || x(chosen.since) === x(chosen.until)) continue;
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
    context.strokeRect(
      x(chosen.since) + 0.75,
      MARGIN.top,
      x(chosen.until) - x(chosen.since) - 1.5,
      height,
    );
    write(colour, "left", label, x(chosen.since) + 6, MARGIN.top + 14);
  }
  for (const { time_ms } of crashes) write(more, "center", "▼", x(time_ms), MARGIN.top - 2);
}

/**
 * The crashes whose markers are at a point of the canvas.
 * @param {HTMLCanvasElement} canvas
 * @param {Chart} chart
 * @param {{offsetX: number, offsetY: number}} point
 */
export function crashesAt(canvas, { window, crashes }, { offsetX, offsetY }) {
  const { x } = axis(canvas, window);
  if (offsetY > MARGIN.top + MARKER_REACH) return [];
  return crashes.filter(({ time_ms }) => Math.abs(x(time_ms) - offsetX) <= MARKER_REACH);
}

/**
 * The next of 1, 2, 4, 6, 8, 10, 20... at any scale.
 * @param {number} value
 */
function roundUp(value) {
  const scale = 10 ** Math.floor(Math.log10(value));
  const digit = [1, 2, 4, 6, 8].find((digit) => digit * scale >= value) ?? 10;
  return Number((digit * scale).toPrecision(1));
}

/**
 * Round local times.
 * @param {Range} window
 * @param {number} msPerPixel
 */
function ticks({ since, until }, msPerPixel) {
  const least = (TICK_ROOM * msPerPixel) / 1000;
  const step =
    1000 * (TICK_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least / DAY) * DAY);
  const zone = new Date(since).getTimezoneOffset() * MINUTE * 1000;
  const marks = [];
  for (let ms = Math.ceil((since - zone) / step) * step + zone; ms <= until; ms += step) {
    const [date, time] = moment(ms).split(" ");
    const isDate = time === "00:00:00" || step >= DAY * 1000;
    marks.push({ ms, label: isDate ? date.slice(5) : time.slice(0, step < MINUTE * 1000 ? 8 : 5) });
  }
  return marks;
}

function hatching() {
  const tile = new OffscreenCanvas(7, 7);
  const context = tile.getContext("2d");
  if (context) {
    context.strokeStyle = token("strip");
    context.stroke(new Path2D("M-1 8L8 -1"));
  }
  return tile;
}
