// The server's routes for a store. `docs/web.md` describes them.

/**
 * @typedef {{since: number, until: number}} Range In milliseconds since the Unix epoch.
 * @typedef {{since_ms: number | null, until_ms: number | null, hosts: string[]}} Extent
 *
 * @typedef {object} Timeline
 * @property {number} since_ms
 * @property {number} step_ms
 * @property {number[]} covered The share of each step that was recorded.
 * @property {{name: string, cpus: number[]}[]} processes
 *
 * @typedef {{time_ms: number, host: string, comm: string, pid: number | null, signal: string,
 *   stack: string[]}} Crash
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
    Object.entries(range ?? {}).map(([key, ms]) => [prefix + key, new Date(ms).toISOString()]),
  );
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 */
export async function get(url, signal) {
  const response = await fetch(url, { signal });
  if (response.ok) return response;
  const text = await response.text();
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? JSON.parse(text).error : text);
}
