// What the terminal prints, in the form in which `figures` of browser.js reads the page.

import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** Not the server's, and not a whole number of hours from it. */
export const ZONE = "Asia/Kolkata";
export const PROFILER = process.env.PROFILER ?? "profiler";
const AMOUNT = String.raw`[-+]?[\d,.]+(?: (?:[nµm]?s|[KMGTPE]iB|B))?`;

/**
 * @typedef {object} Figures
 * @property {string} samples
 * @property {string} total
 * @property {string[]} rows Sorted, each as its cells joined by ` | `.
 */

/** @param {string[]} words */
export async function profiler(...words) {
  const env = { ...process.env, TZ: ZONE };
  return (await promisify(execFile)(PROFILER, words, { env, maxBuffer: 1 << 28 })).stdout;
}

/**
 * The figures of each event that has samples.
 * @param {string[]} words
 * @returns {Promise<(Figures & {amounts: string[]})[]>}
 */
export async function report(...words) {
  const text = await profiler(
    "report",
    "--stdio",
    "--sort=symbol",
    "--show-total-period",
    ...words,
  );
  const heading = /^# (?:.*: )?([\d,]+) samples?(?: \((.*?)(?: events)?\))?(?:, .*stacks)?$/gm;
  const row = new RegExp(
    String.raw`^ *(\S+%) +(\S+%) +(?:±\S+ +(±\S+) +)?(${AMOUNT}) +(${AMOUNT}) +(?:\[[.k]\] (.*)|-)$`,
  );
  const headings = [...text.matchAll(heading)].filter(([line]) => !/^# (Lost|Note):/.test(line));
  const events = headings.map(({ 1: samples, 2: total, index }, i) => {
    const lines = text.slice(index, headings[i + 1]?.index).split("\n");
    const cells = lines
      .filter((line) => line && !line.startsWith("#"))
      .map((line) => row.exec(line) ?? [line, `unreadable: ${line}`]);
    const shown = (/** @type {string} */ margin = "") => (margin === "±0.00" ? "" : margin);
    return {
      samples,
      total: total ?? samples,
      rows: cells
        .map(([, all, own, margin, , , name = ""]) =>
          [own, shown(margin), all, name.trim()].join(" | "),
        )
        .sort(),
      amounts: cells
        .map(([, , , , all, own, name = ""]) => [own, all, name.trim()].join(" | "))
        .sort(),
    };
  });
  return events.filter(({ rows }) => rows.length > 0);
}
