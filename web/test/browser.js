// One Chromium for a file of tests, and the steps that they share. `tests/e2e/page` runs them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, afterEach } from "node:test";
import { chromium } from "playwright-core";
import { readChanges, readFigures } from "./figures.js";
import { profiler, ZONE } from "./terminal.js";

/** @import { Page } from "playwright-core" */

export const ROW = 20;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ],
  timeout: 180_000,
});
export const page = await browser.newPage({
  viewport: { width: 1400, height: 800 },
  reducedMotion: "reduce",
  timezoneId: ZONE,
  permissions: ["clipboard-read", "clipboard-write"],
});
page.setDefaultTimeout(120_000);
after(() => browser.close());

/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on("request", (request) => {
  if (!/^(data:|file:|http:\/\/127\.0\.0\.1:)/.test(request.url())) faults.push(request.url());
});
afterEach(() => assert.deepEqual(faults.splice(0), []));

/**
 * Forgets the browser's own messages about requests that were meant to fail.
 * @param {number | string} how
 */
export function refused(how) {
  const isMeant = (/** @type {string} */ fault) =>
    fault.startsWith("Failed to load resource") && fault.includes(String(how));
  faults.push(...faults.splice(0).filter((fault) => !isMeant(fault)));
}

/**
 * Asserts that the page has the terminal's figures, digit for digit.
 * @param {ReturnType<typeof readFigures>} printed
 */
export async function agrees(printed) {
  const shown = await page.evaluate(readFigures);
  assert.deepEqual(shown, { ...printed, amounts: shown.amounts.length ? printed.amounts : [] });
}

/**
 * Asserts that the page has the figures and the verdicts of `profiler diff`.
 * @param {string[]} words
 */
export async function agreesWithDiff(...words) {
  const printed = await profiler("diff", "--percent-limit=0", ...words);
  const lines = printed.split("\n");
  const figures = lines.flatMap((line) => {
    const [, cells, name] = /^ +(\S.*?) +\[[.k]\] (.*)$/.exec(line) ?? [];
    return name ? [[...cells.replace(" ~", "").split(/ {2,}/), name.trim()].join(" | ")] : [];
  });
  const shown = await page.evaluate(readChanges);
  assert.deepEqual(shown.rows, figures.sort());
  assert(shown.verdict.length > 0);
  const comments = lines.map((line) => line.replace(/^# */, ""));
  for (const line of shown.verdict) assert(comments.includes(line), `${line} in\n${printed}`);
}

/** @param {string} url */
export async function open(url) {
  await page.goto("about:blank");
  await page.goto(url);
  await settled();
}

export async function settled() {
  await page.waitForSelector("body[aria-busy=false]");
  await page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
  );
  assert.equal(await text("#failure"), "");
}

/** @param {string} selector */
export async function text(selector) {
  return (await page.locator(selector).allTextContents()).join("|");
}

/** The cells of the table of functions, without objects. */
export function rows() {
  return page.$$eval("#table-body tr", (rows) =>
    rows.map((row) =>
      [...row.querySelectorAll("td > :not(.dot, .object, .margin)")]
        .map((cell) => cell.textContent)
        .join(" "),
    ),
  );
}

/**
 * Moves the pointer to a frame.
 * @param {number} depth
 * @param {number} across From 0 to 1.
 * @param {"graph" | "callers"} graph
 */
export async function point(depth, across, graph = "graph") {
  const canvas = page.locator(`#${graph} canvas`);
  const box = await canvas.boundingBox();
  assert(box);
  const offset = (depth + 0.5) * ROW;
  const [x, y] = [box.width * across, graph === "graph" ? offset : box.height - offset];
  const colour = await canvas.evaluate(
    (/** @type {HTMLCanvasElement} */ canvas, [x, y]) => [
      ...(canvas.getContext("2d")?.getImageData(x, y, 1, 1).data ?? []),
    ],
    [x, y],
  );
  await page.mouse.move(box.x + x, box.y + y);
  return { says: await pointed(), red: colour[0], green: colour[1], blue: colour[2] };
}

/** The name and share in the tooltip. */
export function pointed() {
  return page.$eval("#tooltip", (/** @type {HTMLElement} */ tooltip) =>
    tooltip.hidden
      ? ""
      : `${tooltip.querySelector(".name")?.textContent} ${tooltip.querySelector("td")?.textContent}`,
  );
}
