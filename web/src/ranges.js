// The three ranges of time in the URL: what the timeline spans, what is shown, and what that is
// compared with.

import * as state from "#state";

/** @import { Range } from "#api" */

/** @typedef {{window: Range, range: Range | null, baseline: Range | null}} Ranges */

const MINUTE = 60_000;
/** Windows that end with the latest data. @type {Record<string, number>} */
export const PRESETS = {
  "15m": 15 * MINUTE,
  "1h": 60 * MINUTE,
  "6h": 360 * MINUTE,
  "1d": 1440 * MINUTE,
  all: Infinity,
};
export const DEFAULT_PRESET = "1h";

/**
 * @param {Range} stored All that the store holds.
 * @returns {Ranges}
 */
export function read(stored) {
  const length =
    PRESETS[Object.hasOwn(PRESETS, state.get("window")) ? state.get("window") : DEFAULT_PRESET];
  // What was stored while a clock ran ahead is not the latest.
  const now = Date.now();
  const isAhead = length < Infinity && stored.since < now && stored.until > now + 5 * MINUTE;
  const until = isAhead ? now : stored.until;
  const latest = { since: Math.max(stored.since, until - length), until };
  return { window: parse("window") ?? latest, range: parse("range"), baseline: parse("baseline") };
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
    since: (window.since + window.until) / 2,
    until: window.until,
  };
  const length = until - since;
  const baseline =
    since > window.since
      ? { since: Math.max(window.since, since - length), until: since }
      : { since: until, until: until + length };
  return { range: word({ since, until }), baseline: word(baseline) };
}
