// Numbers and times as people read them.

/** @type {Record<string, [number, string][]>} */
const SCALES = {
  nanoseconds: [
    [3.6e12, " h"],
    [6e10, " min"],
    [1e9, " s"],
    [1e6, " ms"],
    [1e3, " µs"],
    [1, " ns"],
  ],
  bytes: [
    [2 ** 40, " TiB"],
    [2 ** 30, " GiB"],
    [2 ** 20, " MiB"],
    [2 ** 10, " KiB"],
    [1, " B"],
  ],
};
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/** @param {number} number */
export function grouped(number) {
  return whole.format(number);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} value
 * @param {string} unit In pprof's spelling.
 */
export function quantity(value, unit) {
  if (!Object.hasOwn(SCALES, unit)) return grouped(value) + (unit === "count" ? "" : ` ${unit}`);
  const [size, suffix] = SCALES[unit].find(([size]) => value >= size) ?? [1, ""];
  return rounded.format(value / size) + suffix;
}

/** @param {number} share From 0 to 1. */
export function percent(share) {
  return `${points(share)}%`;
}

/** @param {number} share */
export function points(share) {
  if (share > 0 && share < 0.00005) return "<0.01";
  return (share * 100).toFixed(share > 0 && share < 0.00995 ? 2 : 1);
}

/**
 * @param {number} change
 * @param {(size: number) => string} format
 */
export function signed(change, format) {
  return (change > 0 ? "+" : change < 0 ? "−" : "") + format(Math.abs(change));
}

/**
 * Local time, as `2026-03-01 03:12:00`.
 * @param {number} ms Since the Unix epoch.
 */
export function moment(ms) {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 19).replace("T", " ");
}
