// Moments in the browser's time zone, in a form that `--since` and `--until` take.

import { counted } from "#units";

/** @import { Range } from "#api" */

/**
 * As `2026-03-01 03:12:00`, with milliseconds if it has any.
 * @param {number} ms Since the Unix epoch.
 */
export function moment(ms) {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  return local
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z$/, "");
}

/** @param {number} ms */
export function wholeSecond(ms, round = Math.floor) {
  return round(ms / 1000) * 1000;
}

/**
 * As `UTC+01:00`.
 * @param {number} ms
 */
export function zone(ms) {
  const minutes = -new Date(ms).getTimezoneOffset();
  const clock = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
  return minutes ? `UTC${minutes > 0 ? "+" : "-"}${clock}` : "UTC";
}

/**
 * To the second, with its zone.
 * @param {number} ms
 */
export function zoned(ms) {
  return `${moment(wholeSecond(ms))} ${zone(ms)}`;
}

/**
 * To the second, saying the date and the zone once if the ends share them.
 * @param {Range} range
 */
export function stretch({ since, until }) {
  const [from, to] = [since, until].map(zoned);
  if (from === to) return from;
  if (zone(since) !== zone(until)) return `${from} – ${to}`;
  return `${from.slice(0, 19)} – ${to.slice(from.slice(0, 10) === to.slice(0, 10) ? 11 : 0)}`;
}

/** @param {number} ms */
export function age(ms) {
  /** @type {[number, string][]} */
  const scales = [
    [86_400_000, "day"],
    [3_600_000, "hour"],
    [60_000, "minute"],
  ];
  const [size, noun] = scales.find(([size]) => ms >= 2 * size) ?? [1000, "second"];
  return counted(Math.floor(ms / size), noun);
}
