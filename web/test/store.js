// The steps that the tests of a store's page share.

import assert from "node:assert/strict";
import { agrees, page, settled } from "./browser.js";
import { report } from "./terminal.js";

/** @import { Range } from "#api" */

/** The timeline's margins. */
const [LEFT, RIGHT] = [36, 6];

/**
 * What a store holds, in whole seconds.
 * @param {string} server
 * @returns {Promise<Range>}
 */
export async function extent(server, host = "") {
  const answer = await (await fetch(`${server}api/v1/history${host && `?host=${host}`}`)).json();
  const [since, until] = [answer.since_ms / 1000, answer.until_ms / 1000];
  return { since: Math.floor(since) * 1000, until: Math.ceil(until) * 1000 };
}

/**
 * @param {Range} window What the timeline spans.
 * @param {number} ms
 */
export async function moveTo({ since, until }, ms, height = 50) {
  const box = await page.locator("#timeline").boundingBox();
  assert(box);
  const across = (ms - since) / (until - since);
  await page.mouse.move(box.x + LEFT + (box.width - LEFT - RIGHT) * across, box.y + height);
}

/**
 * @param {Range} window
 * @param {Range} range
 */
export async function drag(window, { since, until }) {
  await moveTo(window, since);
  await page.mouse.down();
  await moveTo(window, until);
  await page.mouse.up();
  await settled();
}

/** The times in a pair of fields. */
export function times(key = "range") {
  return Promise.all([page.inputValue(`#${key}-since`), page.inputValue(`#${key}-until`)]);
}

/**
 * Asserts that the page shows what `report` prints for the times in its fields.
 * @param {string} store
 * @param {string[]} filters
 */
export async function agreesWithReport(store, ...filters) {
  const [since, until] = await times();
  await agrees((await report(store, "--since", since, "--until", until, ...filters))[0]);
}

/**
 * Waits for what the page does by itself.
 * @param {string} selector
 * @param {RegExp} pattern
 */
export function comesToSay(selector, pattern) {
  return page.locator(selector, { hasText: pattern }).first().waitFor({ state: "attached" });
}
