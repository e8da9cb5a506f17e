// Shares, and how far sampling noise can move them. The formulas are those of `profile/analysis`,
// which explains them; they are applied here because the pickers change what is counted.

/** @import { Amounts, Selection, Weights } from "#selection" */
/** @import { Amount } from "#sums" */

/** Below this many samples, a profile is too thin to trust. */
export const THIN = 400;
const FALSE_ALARMS = 0.01;
const BACKGROUND = 0.01;

/**
 * @param {Amount} amount
 * @param {Weights} of
 */
export function share({ value }, { total }) {
  return total.value ? value / total.value : 0;
}

/**
 * How many samples of equal weight would tell as much.
 * @param {Weights} weights
 */
export function effectiveSamples({ total }) {
  return total.value ** 2 / (total.squares || 1);
}

/**
 * One standard deviation of the share.
 * @param {Amount} amount
 * @param {Weights} of
 */
export function margin(amount, of) {
  const part = share(amount, of);
  const outside = Math.max(0, of.total.squares - amount.squares);
  return Math.sqrt(amount.squares * (1 - part) ** 2 + outside * part ** 2) / of.total.value;
}

/**
 * The change in share, and whether it is more than sampling explains.
 * @param {Amounts} amounts
 * @param {Selection} selection
 */
export function change(amounts, { before, after, event, leaves }) {
  const [was, is] = [share(amounts.before, before), share(amounts.after, after)];
  const size = is - was;
  if (event.exact) return { size, significant: Math.abs(size) >= 0.00005 };
  const [n, m] = [before, after].map(effectiveSamples);
  const [p, q] = [was, is].map((part) => BACKGROUND + (1 - 2 * BACKGROUND) * part);
  const pooled = (n * p + m * q) / (n + m);
  const evidence = n * divergence(p, pooled) + m * divergence(q, pooled);
  return { size, significant: evidence > Math.log((2 * leaves) / FALSE_ALARMS) };
}

/**
 * @param {number} seen
 * @param {number} expected
 */
function divergence(seen, expected) {
  return seen * Math.log(seen / expected) + (1 - seen) * Math.log((1 - seen) / (1 - expected));
}
