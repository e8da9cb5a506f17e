// A page that is left open while its daemon runs, ails, dies and comes back. The argument is the
// pid of a busy program.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";
import { page, refused, settled, text } from "./browser.js";
import { comesToSay, times } from "./store.js";
import { PROFILER } from "./terminal.js";

/** @param {string} port */
async function start(port) {
  const words = `daemon --store store -F 199 --interval 200ms -p ${process.argv[2]} --listen ${port}`;
  const daemon = spawn(PROFILER, words.split(" "), { stdio: ["ignore", "pipe", "ignore"] });
  after(() => daemon.kill("SIGKILL"));
  const [address] = await once(daemon.stdout, "data");
  return { daemon, server: String(address).trim() };
}

/** Lets the page's next look at the server come at once. */
async function hurried(/** @type {Promise<void>} */ waiting) {
  const timer = setInterval(() => page.clock.fastForward(2000), 200);
  await waiting.finally(() => clearInterval(timer));
}

async function grows() {
  const was = await text("#figures dd >> nth=0");
  await hurried(comesToSay("#figures div:first-child dd", new RegExp(`^(?!${was}$)`)));
}

test("the page follows new data, says what is wrong, and recovers", async () => {
  const { daemon, server } = await start("0");
  await page.clock.install();
  await page.goto(`${server}#view=function&function=hot`);
  await hurried(comesToSay("#subject .name", /^hot$/));
  await page.focus("#table-body tr");
  await grows();
  assert.equal(await page.locator("#table-body tr:focus").count(), 1);

  const limitFiles = (/** @type {string} */ size) =>
    execFileSync("prlimit", [`--pid=${daemon.pid}`, `--fsize=${size}:`]);
  limitFiles("1");
  await hurried(comesToSay("#trouble", /The daemon is unwell: .*write/));
  limitFiles("unlimited");
  await hurried(comesToSay("#trouble", /^$/));

  daemon.kill("SIGKILL");
  await once(daemon, "exit");
  await hurried(comesToSay("#trouble", /does not answer: the daemon may have stopped/));
  assert.match(await text(".function"), /hot/);
  const before = await times();
  const since = Math.floor(Date.now() / 1000) * 1000 - 60_000;
  const first = (await text("#context")).match(/\d{4}-\S+ \S+/)?.[0];
  await page.evaluate((hash) => (location.hash = hash), `range=${since}-${since + 600_000}`);
  await comesToSay("#failure", /does not answer/);
  assert.notDeepEqual(await times(), before);
  assert.equal(await text("#figures, #table-body, #context"), "||");

  await start(new URL(server).port);
  await hurried(comesToSay("#context", new RegExp(first ?? "no time")));
  await settled();
  assert.equal(await text("#trouble"), "");
  await grows();
  await page.goto("about:blank");
  refused("net::ERR_");
});
