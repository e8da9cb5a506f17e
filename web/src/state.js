// What the page shows, kept in the URL's fragment so that links and the Back button work.

/** @type {(() => void)[]} */
const listeners = [];
let current = new URLSearchParams(location.hash.slice(1));

addEventListener("hashchange", () => {
  current = new URLSearchParams(location.hash.slice(1));
  for (const listener of listeners) listener();
});

/**
 * Empty if not set.
 * @param {string} key
 */
export function get(key) {
  return current.get(key) ?? "";
}

/**
 * @param {Record<string, string>} changes An empty value removes its key.
 * @param {"pushState" | "replaceState"} how Replace for steps too small to go back to.
 */
export function set(changes, how = "pushState") {
  if (write(changes, how)) for (const listener of listeners) listener();
}

/**
 * Puts in the URL what the page is showing already.
 * @param {Record<string, string>} changes
 */
export function pin(changes) {
  write(changes, "replaceState");
}

/**
 * Whether anything changed.
 * @param {Record<string, string>} changes
 * @param {"pushState" | "replaceState"} how
 */
function write(changes, how) {
  const old = current.toString();
  for (const [key, value] of Object.entries(changes)) {
    if (value) current.set(key, value);
    else current.delete(key);
  }
  if (current.toString() === old) return false;
  history[how](null, "", `#${current}`);
  return true;
}

/** @param {() => void} listener */
export function watch(listener) {
  listeners.push(listener);
}
