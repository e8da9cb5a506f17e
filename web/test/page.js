// The self-contained page, on the files that `tests/e2e/page` leaves in the working directory.

import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { open, page, point, pointed, rows, settled, text } from "./browser.js";

/** @param {string} name */
const file = (name) => pathToFileURL(name).href;
const says = async (/** @type {Parameters<typeof point>} */ ...place) =>
  (await point(...place)).says;

test("the table and the frames show each share, and recursion counts once", async () => {
  await open(file("app.html"));
  assert.deepEqual(await rows(), [
    "50.0% 50.0% hash",
    "30.0% 30.0% copy_page_[k]",
    "20.0% 30.0% walk",
    "0.0% 100.0% main",
    "0.0% 40.0% parse",
    "0.0% 30.0% read",
  ]);
  assert.equal(await says(2, 0.2), "parse 40.0%");
  assert.equal(await says(3, 0.6), "copy_page_[k] 30.0%");
  assert.equal(await says(4, 0.75), "hash 10.0%");
  assert.equal(await says(4, 0.95), "");
});

test("kernel frames are blue and native ones orange", async () => {
  await open(file("app.html"));
  const [kernel, native] = [await point(3, 0.6), await point(3, 0.3)];
  assert(kernel.blue > kernel.red && native.red > native.blue);
  assert.equal(await text("#legend .entry"), "native|kernel");
});

test("a zoom survives a reload, and Back undoes it", async () => {
  await open(file("app.html"));
  await point(2, 0.6);
  await page.mouse.down();
  await page.mouse.up();
  await page.reload();
  await settled();
  assert.equal(await says(3, 0.05), "copy_page_[k] 30.0%");
  await page.goBack();
  await settled();
  assert.equal(await says(3, 0.05), "hash 40.0%");
});

test("a search counts each stack once, and takes a broken pattern as text", async () => {
  await open(file("app.html"));
  await page.fill("#search", "^(hash|walk)$");
  assert.equal(await text("#matched"), "70.0% matched");
  assert.equal(await text(".function"), "hash|walk");
  const marked = await point(3, 0.3);
  assert(marked.red > marked.green && marked.blue > marked.green);
  await page.fill("#search", "walk(");
  assert.equal(await text("#matched"), "no match, as plain text");
});

test("the inverted graph starts at the leaves", async () => {
  await open(`${file("app.html")}#view=inverted`);
  assert.equal(await says(1, 0.45), "hash 50.0%");
  assert.equal(await says(2, 0.45), "walk 10.0%");
});

test("a row of the table leads to callers and callees", async () => {
  await open(file("app.html"));
  await page.click(".function:text-is('hash')");
  await settled();
  assert.equal(await says(1, 0.5, "callers"), "parse 40.0%");
  assert.equal(await says(1, 0.9, "callers"), "walk 10.0%");
  await page.click(".function:text-is('parse')");
  assert.equal(await says(1, 0.5), "hash 40.0%");
});

test("the keyboard does what the pointer does", async () => {
  await open(file("app.html"));
  await page.mouse.move(0, 0);
  for (const key of ["ArrowDown", "ArrowDown", "ArrowRight"]) await page.keyboard.press(key);
  assert.equal(await pointed(), "read 30.0%");
  await page.keyboard.press("Enter");
  assert.match(page.url(), /zoom=\w+\.\w+$/);
  await page.keyboard.press("c");
  assert.equal(await text("#subject .name"), "read");
  await page.keyboard.type("t/copy");
  assert.equal(await page.getAttribute("html", "data-theme"), "dark");
  assert.equal(await text("#matched"), "30.0% matched");
  await page.keyboard.press("Escape");
  assert.equal(await text("#matched"), "");
});

test("pickers keep events, processes and threads apart", async () => {
  await open(file("threads.html"));
  assert.deepEqual(await rows(), ["60.0% 60.0% work", "30.0% 30.0% listen", "10.0% 10.0% query"]);
  assert.match(await text("#cautions"), /only 3 samples/);
  assert.equal(
    await text("#pick-process option"),
    "all|server · 100.0%|server (10) · 90.0%|server (20) · 10.0%",
  );
  await page.selectOption("#pick-process", "server");
  assert.equal((await rows()).length, 3);
  await page.selectOption("#pick-process", "server (10)");
  assert.deepEqual(await rows(), ["66.7% 66.7% work", "33.3% 33.3% listen"]);
  await page.selectOption("#pick-thread", "worker (11)");
  assert.deepEqual(await rows(), ["100.0% 100.0% work"]);
  await page.selectOption("#pick-event", "page-faults");
  assert.deepEqual(await rows(), ["100.0% 100.0% touch"]);
});

test("a comparison is red where the share grew and blue where code is gone", async () => {
  await open(file("diff.html"));
  assert.deepEqual((await rows()).slice(0, 2), ["+25.0 +25.0 hot", "−24.8 −24.8 gone"]);
  const [steady, hot, gone] = [await point(2, 0.3), await point(2, 0.7), await point(2, 0.97)];
  assert.equal(hot.says, "hot 25.0% → 50.0%");
  assert.equal(gone.says, "gone 24.8% → 0.0%");
  assert(hot.red > hot.blue + 50 && gone.blue > gone.red + 50);
  assert.equal(steady.red, steady.blue);
});

test("names stay text", async () => {
  await open(file("names.html"));
  const names = (await text(".function")).split("|");
  assert.deepEqual(names.slice(0, 3), [
    "</script><img src=x>",
    "__proto__",
    "a\\u{1b}[2J\\u{202e}b",
  ]);
  assert.match(names[3], /^[函数😀]+…$/u);
  assert.equal(await says(1, 0.1), "</script><img src=x> 40.0%");
  assert.equal(await page.locator("img").count(), 0);
});

test("the end of a deep stack can be scrolled to", async () => {
  await open(file("deep.html"));
  const scroller = page.locator("#graph .scroller");
  for (let moved = true; moved; await settled()) {
    moved = await scroller.evaluate(
      (element) => element.scrollTop !== ((element.scrollTop = 1e9), element.scrollTop),
    );
  }
  const box = await scroller.boundingBox();
  assert(box);
  await page.mouse.move(box.x + 50, box.y + box.height - 10);
  assert.equal(await pointed(), "leaf 100.0%");
});
