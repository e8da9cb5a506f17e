// Each function's own and inclusive cost.

import { Sums } from "#sums";

/** @import { Amounts, Selection, Weights } from "#selection" */

/** @typedef {{func: number, self: Amounts, total: Amounts}} Row */

/**
 * @param {Selection} selection
 * @returns {Row[]}
 */
export function totals(selection) {
  const after = byFunction(selection, selection.after);
  const before = byFunction(selection, selection.before);
  return selection.profile.functions.flatMap(({ kind }, func) => {
    if (kind === "thread" || !(has(after.total, func) || has(before.total, func))) return [];
    return {
      func,
      self: { after: after.self.at(func), before: before.self.at(func) },
      total: { after: after.total.at(func), before: before.total.at(func) },
    };
  });
}

/**
 * @param {Sums} sums
 * @param {number} row
 */
function has({ count, value }, row) {
  return count[row] > 0 || value[row] !== 0;
}

/**
 * @param {Selection} selection
 * @param {Weights} weights
 */
function byFunction({ profile, stacks }, { byStack }) {
  const { frames, bounds, functions } = profile;
  const [self, total] = [new Sums(functions.length), new Sums(functions.length)];
  // A recursive function counts once for each stack.
  const lastStack = new Int32Array(functions.length).fill(-1);
  for (const stack of stacks) {
    const end = bounds[stack + 1];
    if (!has(byStack, stack) || end === bounds[stack]) continue;
    self.add(frames[end - 1], byStack, stack);
    for (let i = bounds[stack]; i < end; i++) {
      if (lastStack[frames[i]] !== stack) total.add(frames[i], byStack, stack);
      lastStack[frames[i]] = stack;
    }
  }
  return { self, total };
}
