// Numbers as people read them, digit for digit as `view/text/words.rs` prints them.

/** @type {Map<string, number>} */
const NANOSECONDS = new Map([
  ["nanoseconds", 1],
  ["microseconds", 1e3],
  ["milliseconds", 1e6],
  ["seconds", 1e9],
]);
/** @type {[number, string][]} */
const TIME_SCALES = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
];
const BYTE_SCALES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

/**
 * As `toFixed`, but a tie goes to the even digit, as in Rust.
 * @param {number} number
 * @param {number} digits
 */
export function fixed(number, digits) {
  const isTie = Math.abs(number * 2 ** (digits + 1)) % 2 === 1;
  const scale = 10 ** digits;
  return (isTie ? (2 * Math.round((number * scale) / 2)) / scale : number).toFixed(digits);
}

/** @param {number} number */
export function grouped(number) {
  return number.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun, plural = `${noun}s`) {
  return `${grouped(count)} ${count === 1 ? noun : plural}`;
}

/** @param {string} unit */
export function isTime(unit) {
  return NANOSECONDS.has(unit);
}

/**
 * @param {number} value
 * @param {string} unit In pprof's spelling.
 * @returns {string}
 */
export function quantity(value, unit) {
  if (value < 0) return `-${quantity(-value, unit)}`;
  const scale = NANOSECONDS.get(unit);
  if (scale) return duration(value * scale);
  if (unit !== "bytes") return grouped(value);
  const power = BYTE_SCALES.findLastIndex((_, power) => value >= 1024 ** power);
  return power < 1 ? `${value} B` : `${fixed(value / 1024 ** power, 2)} ${BYTE_SCALES[power]}`;
}

/**
 * A figure of a comparison, as `view/text/diff/words.rs` prints it.
 * @param {number} value
 * @param {string} unit
 * @param {string | null} rate What follows it, if it is for one second.
 */
export function figure(value, unit, rate) {
  if (rate && unit === "nanoseconds") return threeDigits(value / 1e9) + rate;
  if (rate && Math.abs(value) < 100 && unit !== "bytes") return threeDigits(value) + rate;
  return quantity(Math.sign(value) * Math.round(Math.abs(value)) + 0, unit) + (rate ?? "");
}

/** @param {number} number */
function threeDigits(number) {
  return fixed(
    number,
    [100, 10, 1, 0.1].filter((bound) => number && Math.abs(number) < bound).length,
  );
}

/** @param {number} nanoseconds */
function duration(nanoseconds) {
  const [scale, unit] = TIME_SCALES.find(([scale]) => nanoseconds >= scale * 0.9995) ?? [];
  if (!scale) return `${nanoseconds} ns`;
  const value = nanoseconds / scale;
  return `${value < 99.95 ? fixed(value, value < 9.995 ? 2 : 1) : grouped(value)} ${unit}`;
}

/** @param {number} share In percent. */
export function percent(share) {
  return `${points(share)}%`;
}

/** @param {number} size In percentage points. */
export function points(size) {
  return fixed(size, 2);
}

/** @param {number} size In percentage points. */
export function plusMinus(size) {
  return `±${fixed(size, size < 9.995 ? 2 : 1)}`;
}

/**
 * @param {number} change
 * @param {(change: number) => string} format
 */
export function signed(change, format) {
  return (change > 0 ? "+" : "") + format(change);
}
