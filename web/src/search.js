// The search box: a regular expression, and the share of the profile that it matches.

import { find, part } from "#dom";
import * as state from "#state";
import { share } from "#statistics";
import { percent } from "#units";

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

  const { pattern, literal } = compile(text);
  const marks = Uint8Array.from(selection.profile.functions, ({ name }) =>
    Number(pattern.test(name)),
  );
  const stacks = selection.stacksWith(marks);
  const { after, before } = selection.sum(stacks);
  const was = selection.comparing ? `${percent(share(before, selection.before))} → ` : "";
  const found = stacks.length
    ? `${was}${percent(share(after, selection.after))} matched`
    : "no match";
  result.textContent = literal ? `${found}, as plain text` : found;
  return marks;
}

/**
 * Case matters only if `text` has a capital. Text such as `operator(` is taken as it stands.
 * @param {string} text
 */
function compile(text) {
  const flags = text === text.toLowerCase() ? "i" : "";
  try {
    return { pattern: new RegExp(text, flags), literal: false };
  } catch {
    return { pattern: new RegExp(text.replace(/\W/g, "\\$&"), flags), literal: true };
  }
}
