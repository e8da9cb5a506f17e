// The page for the stores that `tests/e2e/page` records. The arguments are their servers.

import assert from "node:assert/strict";
import { test } from "node:test";
import { agrees, agreesWithDiff, open, page, refused, settled, text } from "./browser.js";
import { agreesWithReport, comesToSay, drag, extent, moveTo, times } from "./store.js";
import { report } from "./terminal.js";

const [server, agedServer] = process.argv.slice(2);
const [whole, old, fresh] = await Promise.all(
  ["", "old", "new"].map((host) => extent(server, host)),
);
const aged = await extent(agedServer);
const MINUTE = 60_000;

/** Which of the workload's two functions the table has. */
async function shown() {
  return (await text(".function"))
    .split("|")
    .filter((name) => ["hot", "rest"].includes(name))
    .sort()
    .join();
}

/**
 * @param {string} since
 * @param {string} until
 */
async function type(since, until) {
  await page.fill("#range-since", since);
  await page.fill("#range-until", until);
  await page.keyboard.press("Enter");
}

/**
 * A part of the aged store, for the URL.
 * @param {number[]} minutes From its start.
 */
function part(...minutes) {
  return minutes.map((minute) => aged.since + minute * MINUTE).join("-");
}

test("the timeline names processes and marks the gap", async () => {
  await open(server);
  assert.equal(await shown(), "hot,rest");
  assert.match(await text("#timeline-legend .entry"), /^shares\|.*not recorded$/);
  await moveTo(whole, (old.until + fresh.since) / 2);
  assert.match(await text("#tooltip"), /UTC\+05:30/);
  assert.equal(await text("#range-zone"), "UTC+05:30");
  assert.equal(await text("#title"), "store");
  await agreesWithReport("store");
});

test("a dragged range has the figures of its times, and survives a reload", async () => {
  for (const [from, to] of [
    [0.013, 0.377],
    [0.291, 0.702],
    [0.555, 0.981],
  ]) {
    await open(agedServer);
    const at = (/** @type {number} */ across) => aged.since + across * (aged.until - aged.since);
    await drag(aged, { since: at(from), until: at(to) });
    assert.match(page.url(), /range=\d+000-\d+000$/);
    await agreesWithReport("aged");
  }
  await open(server);
  await drag(whole, old);
  await page.reload();
  await settled();
  assert.equal(await shown(), "hot");
  await agreesWithReport("store");
});

test("the download follows the range and the pickers", async () => {
  await open(`${server}#range=${fresh.since}-${fresh.until}`);
  for (const [key, value] of [
    ["process", "shares"],
    ["event", "crash"],
  ]) {
    await page.evaluate((hash) => (location.hash += hash), `&${key}=${value}`);
    await comesToSay(`#pick-${key} option:checked`, new RegExp(value));
    if (key === "event") await page.selectOption("#pick-process", "").then(settled);
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
    assert.equal(download.suggestedFilename(), "profile.pb.gz");
    const events = await report(await download.path());
    assert.equal(events.length, 1);
    await agrees(events[0]);
  }
});

test("two ranges are compared as diff compares them, and names come back whole", async () => {
  await open(server);
  await drag(whole, fresh);
  await page.keyboard.down("Shift");
  await drag(whole, old);
  await page.keyboard.up("Shift");
  const sides = [await times("baseline"), await times()];
  await agreesWithDiff(...sides.map((ends) => `store@${ends.join("..")}`));
  await page.click("#compare");
  await settled();
  assert.equal(await shown(), "rest");
  assert.match(await text(".function"), /__libc_start_call_main/);
});

test("a range that windows widen says so, and sides that share one are refused", async () => {
  await open(`${agedServer}#range=${part(0.25, 0.75)}`);
  assert.match(await text("#widened"), /cover 2026-03-01 23:58:00 – 23:59:00 UTC\+05:30/);
  await open(`${agedServer}#range=${part(1, 2)}&baseline=${part(0, 1)}`);
  assert.equal(await text("#widened"), "");
  for (const [baseline, range, why] of /** @type {const} */ ([
    [part(0, 0.25), part(0.25, 0.75), /share one of the store's windows/],
    [part(0, 2), part(1, 3), /overlap/],
  ])) {
    await page.goto(`${agedServer}#range=${range}&baseline=${baseline}`);
    await comesToSay("#failure", why);
    refused(400);
    assert.equal(await text("#figures, #table-body, #verdict"), "||");
  }
  await page.click("#compare");
  await settled();
  await agreesWithReport("aged");
});

test("old data is said to be old", async () => {
  await open(agedServer);
  assert.match(await text("#trouble"), /^The newest data is [\d,]+ days old: .* 2026-03-02 /);
});

test("a link shows its own range on the timeline", async () => {
  const since = aged.since - 600 * MINUTE;
  await open(`${agedServer}#range=${since}-${since + MINUTE}`);
  assert.equal(await text("#empty"), "No samples here.");
  await moveTo({ since: 0, until: 1 }, 0.25);
  assert.match(await text("#tooltip"), /^2026-03-01 13:58:00 – 14:00:00 UTC\+05:30Not recorded/);
  assert.equal(await page.locator("#windows [aria-pressed=true]").count(), 0);
});

test("typed times follow the command line's rules", async () => {
  await open(agedServer);
  await type("2026-03-01 23:59", "00:01");
  await page.waitForURL(new RegExp(`range=${part(1, 3)}$`)).then(settled);
  assert.deepEqual(await times(), ["2026-03-01 23:59:00", "2026-03-02 00:01:00"]);
  await agreesWithReport("aged");

  for (const [since, until, why] of /** @type {const} */ ([
    ["5", "now", /`5` is not a time; write an age/],
    ["2026-01-01", "2027-02-30", /`2027-02-30` is not a time/],
    ["1h", "2h", /ends before it starts/],
  ])) {
    await type(since, until);
    await comesToSay("#time-error", why);
    refused(400);
    assert.match(page.url(), new RegExp(`range=${part(1, 3)}$`));
  }
  await type("23:50", "00:10");
  await comesToSay("#empty", /No samples/);
  assert.match((await times()).join(), /^\S+ 23:50:00,\S+ 00:10:00$/);
  const [since, until] = page.url().split("range=")[1].split("-").map(Number);
  assert.equal(until - since, 20 * MINUTE);
  assert.equal(await text("#time-error"), "");
});

test("crashes are grouped by stack, filtered by signal, and follow the range", async () => {
  await open(server);
  assert.equal(await text("#show-crashes"), "▼ 3 crashes");
  await page.click("#show-crashes");
  assert.equal(await text("#crashes summary > :is(b, .more)"), "2 × sh|SIGSEGV|1 × sh|SIGABRT");
  assert.match(await page.innerText("#crashes ol"), /kill/);
  await page.selectOption("#crash-signal", "SIGABRT");
  assert.equal(await text("#crash-title"), "1 crash, with 1 stack");
  assert.match(await text("#crashes .occurrences li"), /^[^|]* · sh \(\d+\) · new$/);
  await page.keyboard.press("Escape");

  await drag(whole, old);
  assert(await page.isHidden("#show-crashes"));
  const { crashes } = await (await fetch(`${server}api/v1/crashes?signal=abrt`)).json();
  await moveTo(whole, crashes[0].time_ms, 8);
  await page.mouse.down();
  await page.mouse.up();
  await page.waitForSelector("#crashes[open]");
  assert.match(await text("#crashes summary"), /SIGABRT/);
  assert.match(page.url(), /range=/);
});

test("the host picker narrows the profile and the crashes, and keeps the focus", async () => {
  await open(server);
  await page.focus("#pick-host");
  await page.selectOption("#pick-host", "old");
  await settled();
  assert.equal(await shown(), "hot");
  await agreesWithReport("store", "--host=old");
  assert(await page.isHidden("#show-crashes"));
  assert.equal(await page.locator("#pick-host:focus").count(), 1);
});
