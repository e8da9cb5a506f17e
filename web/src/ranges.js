// The three ranges of time in the URL: what the timeline spans, what is shown, and what that is
// compared with.

import { wholeSecond } from "#clock";
import * as state from "#state";

/** @import { Range } from "#api" */

/** @typedef {{window: Range, preset: string, range: Range | null, baseline: Range | null}} Ranges */

const MINUTE = 60_000;
/** Windows that end with the latest data. @type {Record<string, number>} */
export const PRESETS = {
  "15m": 15 * MINUTE,
  "1h": 60 * MINUTE,
  "6h": 360 * MINUTE,
  "1d": 1440 * MINUTE,
  all: Infinity,
};
const DEFAULT_PRESET = "1h";

/**
 * Every range that the page chooses by itself is of whole seconds, so its times can be read off.
 * @param {Range} stored All that the store holds.
 * @param {number} now
 * @returns {Ranges}
 */
export function read(stored, now) {
  const all = { since: wholeSecond(stored.since), until: wholeSecond(stored.until, Math.ceil) };
  const preset = Object.hasOwn(PRESETS, state.get("window")) ? state.get("window") : DEFAULT_PRESET;
  const length = PRESETS[preset];
  // What was stored while a clock ran ahead is not the latest.
  const isAhead = length < Infinity && all.since < now && all.until > now + 5 * MINUTE;
  const until = isAhead ? wholeSecond(now, Math.ceil) : all.until;
  const asked = parse("window") ?? { since: Math.max(all.since, until - length), until };
  const [range, baseline] = [parse("range"), parse("baseline")];
  const window = holding(asked, hull(range ?? asked, baseline ?? range ?? asked), all);
  return {
    window,
    preset: window === asked && !parse("window") ? preset : "",
    range: range ?? (window === asked ? null : asked),
    baseline,
  };
}

/**
 * `window`, or another if `chosen` would not be seen in it.
 * @param {Range} window
 * @param {Range} chosen
 * @param {Range} stored
 */
function holding(window, chosen, stored) {
  if (chosen.since >= window.since && chosen.until <= window.until) return window;
  const margin = wholeSecond(chosen.until - chosen.since, Math.ceil);
  const limits = hull(stored, chosen);
  return {
    since: Math.max(limits.since, chosen.since - margin),
    until: Math.min(limits.until, chosen.until + margin),
  };
}

/**
 * @param {Range} one
 * @param {Range} other
 */
function hull(one, other) {
  return { since: Math.min(one.since, other.since), until: Math.max(one.until, other.until) };
}

/** @param {string} key */
function parse(key) {
  const [, since, until] = (/^(\d{1,14})-(\d{1,14})$/.exec(state.get(key)) ?? []).map(Number);
  return since < until ? { since, until } : null;
}

/** @param {Range} range */
export function word({ since, until }) {
  return `${Math.round(since)}-${Math.round(until)}`;
}

/**
 * A first pair to compare: the chosen range and as long a time beside it, or else the two halves
 * of the window.
 * @param {Ranges} ranges
 */
export function pair({ window, range }) {
  const { since, until } = range ?? {
    since: wholeSecond((window.since + window.until) / 2),
    until: window.until,
  };
  const length = until - since;
  // The earlier of the two is always the one that is compared with.
  const [baseline, later] =
    since > window.since
      ? [
          { since: Math.max(window.since, since - length), until: since },
          { since, until },
        ]
      : [
          { since, until },
          { since: until, until: until + length },
        ];
  return { range: word(later), baseline: word(baseline) };
}
