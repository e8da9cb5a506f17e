// The server's routes for a store. `docs/web.md` describes them.

/**
 * @typedef {{since: number, until: number}} Range In milliseconds since the Unix epoch.
 *
 * @typedef {object} Status
 * @property {number} now_ms By the server's clock.
 * @property {Range | null} stored All that the store holds.
 * @property {Range | null} newest The chosen host's last window, unless the server stops earlier.
 * @property {string[]} hosts
 * @property {string | null} ailment What is wrong with the daemon.
 *
 * @typedef {object} Timeline
 * @property {number} since_ms
 * @property {number} step_ms
 * @property {number[]} covered The share of each step that was recorded.
 * @property {{name: string, cpus: number[]}[]} processes
 *
 * @typedef {{time_ms: number, host: string, comm: string, pid: number | null, signal: string,
 *   stack: string[]}} Crash
 * @typedef {{crashes: Crash[], total: number}} Crashes The latest first. A long list is cut.
 */

/**
 * @param {string} path
 * @param {Record<string, string>} parameters Empty ones are left out.
 */
export function address(path, parameters = {}) {
  // A password in the page's own address would be inherited by a relative one, which `fetch` refuses.
  const url = new URL(path, location.origin + location.pathname);
  url.search = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return url.href;
}

/**
 * @param {Range | null} range
 * @param {string} prefix
 * @returns {Record<string, string>}
 */
export function bounds(range, prefix = "") {
  return Object.fromEntries(
    Object.entries(range ?? {}).map(([key, ms]) => [`${prefix}${key}_ms`, String(ms)]),
  );
}

/** The server did not answer. */
export class Silence extends Error {}
/** It will not do what was asked, and asking again is no use. */
export class Refusal extends Error {}

/**
 * @param {string} url
 * @param {AbortSignal} [signal]
 */
export async function get(url, signal) {
  const response = await fetch(url, { signal, cache: "no-store" }).catch(() => {
    throw new Silence("the server does not answer");
  });
  if (response.ok) return response;
  const text = await response.text();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const message = isJson ? JSON.parse(text).error : `the server answers ${response.status}`;
  throw response.status === 400 ? new Refusal(message) : new Error(message);
}

/**
 * @param {string} path
 * @param {Record<string, string>} parameters
 * @param {AbortSignal} [signal]
 */
export async function ask(path, parameters, signal) {
  return (await get(address(path, parameters), signal)).json();
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}
