// The search box: a name or a regular expression, and the share of the profile that it matches.

import { find, part } from "#dom";
import * as state from "#state";
import { share } from "#statistics";
import { percent } from "#units";

/** @import { Func } from "#profile" */
/** @import { Selection } from "#selection" */

export const box = find("search", HTMLInputElement);
const result = part("matched");

box.oninput = () => state.set({ search: box.value }, "replaceState");

/**
 * Shows the result of the search in the URL.
 * @param {Selection} selection
 * @returns {Uint8Array | null} Whether each function matches; null with no search.
 */
export function search(selection) {
  const text = state.get("search");
  if (box.value !== text) box.value = text;
  result.textContent = "";
  if (!text) return null;

  const { functions } = selection.profile;
  const { test, how } = interpret(text, functions);
  const marks = Uint8Array.from(functions, ({ name }) => Number(test(name)));
  const stacks = selection.stacksWith(marks);
  const { after, before } = selection.sum(stacks);
  const was = selection.comparing ? `${percent(share(before, selection.before))} → ` : "";
  const found = stacks.length
    ? `${was}${percent(share(after, selection.after))} matched`
    : "no match";
  result.textContent = how ? `${found}, ${how}` : found;
  return marks;
}

/**
 * A function's exact name wins. Otherwise `text` is a regular expression, unless it only makes
 * sense as it stands: `operator(`, `Outer$Inner`, `[io-wait]`. Case matters if it has a capital.
 * @param {string} text
 * @param {Func[]} functions
 * @returns {{test: (name: string) => boolean, how: string}}
 */
function interpret(text, functions) {
  if (functions.some(({ name }) => name === text)) {
    return { test: (name) => name === text, how: "by exact name" };
  }
  const flags = text === text.toLowerCase() ? "i" : "";
  const plain = new RegExp(text.replace(/\W/g, "\\$&"), flags);
  const pattern = compile(text, flags);
  const finds = (/** @type {RegExp} */ pattern) => functions.some(({ name }) => pattern.test(name));
  // Letters in brackets, taken as a class, are found in nearly every name.
  const isMarker = /^\[[a-z]{2}[^\]]*\]$/i.test(text) || (/\[.+\]/.test(text) && finds(plain));
  if (!pattern || isMarker || (!finds(pattern) && finds(plain))) {
    return { test: (name) => plain.test(name), how: "as plain text" };
  }
  return { test: (name) => pattern.test(name), how: "" };
}

/**
 * @param {string} text
 * @param {string} flags
 */
function compile(text, flags) {
  try {
    return new RegExp(text, flags);
  } catch {
    return null;
  }
}
