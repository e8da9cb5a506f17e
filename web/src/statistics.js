// Shares and their margins, by the formulas of `profile/analysis/weight.rs`. They are applied here
// because the pickers change what is counted. Whether a change is noise is never decided here.

/** @import { Amounts, Selection, Weights } from "#selection" */
/** @import { Amount } from "#sums" */

/** Below this many samples, a profile is too thin to trust. */
export const THIN = 400;

/**
 * In percent.
 * @param {Amount} amount
 * @param {Weights} of
 */
export function share({ value }, { magnitude }) {
  return (100 * value) / Math.max(1, magnitude);
}

/**
 * How many samples of equal weight would tell as much.
 * @param {Weights} weights
 */
export function effectiveSamples({ total, magnitude }) {
  return magnitude ** 2 / total.squares;
}

/**
 * One standard deviation of the share, in points.
 * @param {Amount} amount
 * @param {Weights} of
 */
export function margin(amount, of) {
  const part = Math.abs(share(amount, of) / 100);
  const outside = Math.max(0, of.total.squares - amount.squares);
  return (100 * Math.sqrt(amount.squares * (1 - part) ** 2 + outside * part ** 2)) / of.magnitude;
}

/**
 * The change in points, on the basis that `diff` chose.
 * @param {Amounts} amounts
 * @param {Selection} selection
 */
export function growth({ before, after }, { verdict }) {
  const [was, is] = verdict?.scale ?? [0, 0];
  return after.value * is - before.value * was;
}

/**
 * 1 if `diff` found that the function grew by more than noise, -1 if it shrank, and otherwise 0.
 * @param {number} func
 * @param {"self" | "total"} part
 * @param {Selection} selection
 */
export function finding(func, part, { verdict }) {
  return verdict?.[part][func] ?? 0;
}

/**
 * The class that colours a change.
 * @param {number} found As `finding` gives it.
 */
export function tone(found) {
  return found ? (found > 0 ? "more" : "less") : "muted";
}
