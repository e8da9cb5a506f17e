// The page for the store that `tests/e2e/page` records. Its server's address is the argument.

import assert from "node:assert/strict";
import { test } from "node:test";
import { open, page, rows, settled, text } from "./browser.js";

const server = process.argv[2];
/** The width of the timeline's vertical axis. */
const AXIS = 36;

/** @returns {Promise<import("#api").Range>} */
async function extent(host = "") {
  const answer = await (await fetch(`${server}api/v1/history${host && `?host=${host}`}`)).json();
  return { since: answer.since_ms, until: answer.until_ms };
}
const [whole, old, fresh] = [await extent(), await extent("old"), await extent("new")];

/** @param {number} ms */
async function moveTo(ms) {
  const box = await page.locator("#timeline").boundingBox();
  assert(box);
  const across = (ms - whole.since) / (whole.until - whole.since);
  await page.mouse.move(box.x + AXIS + (box.width - AXIS - 1) * across, box.y + 50);
}

/** @param {import("#api").Range} range */
async function drag({ since, until }) {
  await moveTo(since);
  await page.mouse.down();
  await moveTo(until);
  await page.mouse.up();
  await settled();
}

/** Which of the workload's two functions the table has. */
async function shown() {
  return (await text(".function"))
    .split("|")
    .filter((name) => ["hot", "rest"].includes(name))
    .sort()
    .join();
}

test("the timeline names processes and marks the gap", async () => {
  await open(server);
  assert.equal(await shown(), "hot,rest");
  assert.match(await text("#timeline-legend .entry"), /^shares\|.*not recorded$/);
  await moveTo((old.until + fresh.since) / 2);
  assert.match(await text("#tooltip"), /Not recorded/);
});

test("a dragged range narrows the profile and the download, and survives a reload", async () => {
  await open(server);
  await drag(old);
  await page.reload();
  await settled();
  assert.equal(await shown(), "hot");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  assert.equal(download.suggestedFilename(), "profile.pb.gz");
  const functions = await (await fetch(download.url().replace("pprof", "functions"))).json();
  assert.equal(functions.rows[0].symbol, "hot");
});

test("two ranges are compared", async () => {
  await open(server);
  await drag(fresh);
  await page.keyboard.down("Shift");
  await drag(old);
  await page.keyboard.up("Shift");
  const changes = (await rows()).slice(0, 2).map((row) => row[0] + row.split(" ").at(-1));
  assert.deepEqual(changes.sort(), ["+rest", "−hot"]);
  await page.click("#compare");
  await settled();
  assert.equal(await shown(), "rest");
});

test("a crash is listed with its signal and stack, for its own host only", async () => {
  await open(server);
  assert.equal(await text("#show-crashes"), "▼ 1 crash");
  await page.click("#show-crashes");
  assert.match(await page.innerText("#crashes summary"), /^sh \(\d+\)\s*SIGSEGV.* · new$/);
  assert.match(await page.innerText("#crashes ol"), /kill/);
  await open(`${server}#host=old`);
  assert(await page.isHidden("#show-crashes"));
});

test("the host picker narrows the profile", async () => {
  await open(server);
  await page.selectOption("#pick-host", "new");
  await settled();
  assert.equal(await shown(), "rest");
});

test("a typed range with no data says so, and a wrong one is refused", async () => {
  await open(server);
  for (const [field, time] of [
    ["since", "2001-01-01"],
    ["until", "2001-01-01 03:12"],
    ["since", "04:00"],
  ]) {
    await page.fill(`#range-${field}`, time);
    await page.keyboard.press("Enter");
    await settled();
  }
  assert.match(page.url(), /range=978307200000-978318720000/);
  assert(await page.isVisible("#empty"));
  assert.equal(await page.locator("#range-since:invalid").count(), 1);
});
