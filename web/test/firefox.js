// A short pass in Firefox, on `app.html` and on the server that is the argument.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, afterEach, test } from "node:test";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";
import { readFigures } from "./figures.js";
import { report, ZONE } from "./terminal.js";

const browser = await puppeteer.launch({
  browser: "firefox",
  executablePath: execFileSync("sh", ["-c", "command -v firefox-esr"], { encoding: "utf8" }).trim(),
  env: { ...process.env, TZ: ZONE, MOZ_DISABLE_NONLOCAL_CONNECTIONS: "1" },
  extraPrefsFirefox: {
    "app.update.disabledForTesting": true,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
    "network.dns.disabled": true,
    "toolkit.telemetry.enabled": false,
    "ui.prefersReducedMotion": 1,
  },
  defaultViewport: { width: 1400, height: 800 },
  timeout: 180_000,
});
after(() => browser.close());
const page = await browser.newPage();
page.setDefaultTimeout(120_000);
/** @type {unknown[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error));
afterEach(() => assert.deepEqual(faults.splice(0), []));

const settled = () => page.waitForSelector("body[aria-busy=false]");
const text = (/** @type {string} */ selector) => page.$eval(selector, (it) => it.textContent);

/** @param {string[]} words For `report`. */
async function agrees(...words) {
  const [{ samples, total, rows }] = await report(...words);
  const { amounts, ...shown } = await page.evaluate(readFigures);
  assert.deepEqual([shown, amounts], [{ samples, total, rows }, []]);
}

test("a file's page has the terminal's figures, draws, searches and takes keys", async () => {
  await page.goto(pathToFileURL("app.html").href);
  await settled();
  await agrees("app");
  const [red, , blue] = await page.$eval("#graph canvas", (canvas) => [
    ...(canvas.getContext("2d")?.getImageData(200, 30, 1, 1).data ?? []),
  ]);
  assert(red > blue + 30);
  await page.keyboard.type("/hash");
  await page.keyboard.press("Enter");
  assert.equal(await text("#matched"), "50.00% matched, by exact name");
  assert.match(await text("#tooltip"), /^hash.*40\.00%/);
  await page.keyboard.press("c");
  await settled();
  assert.equal(await text("#subject .name"), "hash");
});

test("a store's page has the figures of a dragged range and of a typed one", async () => {
  await page.goto(process.argv[2]);
  await settled();
  const box = await (await page.$("#timeline"))?.boundingBox();
  assert(box);
  await page.mouse.move(box.x + box.width * 0.2, box.y + 50);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * 0.7, box.y + 50);
  await page.mouse.up();
  await page.waitForSelector("#zoom-timeline:not([hidden])");
  const [since, until] = await page.$$eval("#range input", (ends) => ends.map((it) => it.value));
  await agrees("aged", "--since", since, "--until", until);

  await page.$eval("input#range-since", (field) => field.select());
  await page.focus("#range-since");
  await page.keyboard.type("2026-03-01\n");
  await page.waitForFunction(() => location.hash.includes("range=1772303400000"));
  await settled();
  await agrees("aged", "--since", "2026-03-01", "--until", until);
});
