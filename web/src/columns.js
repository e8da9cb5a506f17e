// The columns of figures in the table of functions.

import { span } from "#dom";
import { finding, growth, margin, share, tone } from "#statistics";
import { figure, isTime, percent, plusMinus, points, quantity, signed } from "#units";

/** @import { Selection } from "#selection" */
/** @import { Row } from "#totals" */

/**
 * @typedef {object} Column
 * @property {string} key In the URL.
 * @property {string} title
 * @property {string} help
 * @property {(row: Row) => number} rank
 * @property {(row: Row) => (Node | string)[]} cell
 *
 * @typedef {Pick<Column, "rank" | "cell">} Content
 */

/** More points than any change has, so that what is beyond noise comes first, as in `diff`. */
const BEYOND_NOISE = 1e6;

/**
 * The first gives the order, unless the URL names another. That with the key `total` breaks ties.
 * @param {Selection} selection
 */
export function columnsOf(selection) {
  return selection.comparing ? changeColumns(selection) : shareColumns(selection);
}

/**
 * @param {Selection} selection
 * @returns {Column[]}
 */
function shareColumns({ after, event }) {
  /** @type {(part: "self" | "total") => Content} */
  const shareOf = (part) => ({
    rank: (row) => Math.abs(row[part].after.value),
    cell: (row) => {
      const size = share(row[part].after, after);
      const bar = span("bar", percent(size));
      bar.style.setProperty("--share", `${Math.abs(size)}%`);
      if (part === "total") return [bar];
      const noise = after.sampled ? margin(row.self.after, after) : 0;
      return [bar, span("margin", noise < 0.005 ? "" : plusMinus(noise))];
    },
  });
  /** @type {(part: "self" | "total") => Content} */
  const amountOf = (part) => ({
    rank: shareOf(part).rank,
    cell: (row) => [quantity(row[part].after.value, event.unit)],
  });
  const [own, all] = ["In the function itself", "In the function and all that it calls"];
  const columns = [
    {
      key: "self",
      title: "Self",
      help: `${own}, ± one standard deviation of sampling noise`,
      ...shareOf("self"),
    },
    { key: "in-self", title: "In self", help: own, ...amountOf("self") },
    { key: "total", title: "Total", help: all, ...shareOf("total") },
    { key: "in-all", title: "In all", help: all, ...amountOf("total") },
  ];
  // Bytes and waiting times are wanted for themselves; CPU time mostly as a share.
  const isWait = isTime(event.unit) && !/^(cpu|task-clock)/.test(event.name);
  return columns.filter(({ key }) => isWait || event.unit === "bytes" || !key.startsWith("in-"));
}

/**
 * @param {Selection} selection
 * @returns {Column[]}
 */
function changeColumns(selection) {
  const { factors = [1, 1], rate = null } = selection.verdict ?? {};
  const amount = (/** @type {number} */ value) => figure(value, selection.event.unit, rate);
  /** @type {(row: Row, side: "before" | "after") => number} */
  const own = ({ self }, side) => self[side].value * factors[side === "after" ? 1 : 0];
  /** @type {(part: "self" | "total") => Content} */
  const changeOf = (part) => ({
    rank: (row) =>
      Math.abs(growth(row[part], selection)) +
      Math.abs(finding(row.func, part, selection)) * BEYOND_NOISE,
    cell: (row) => [
      span(tone(finding(row.func, part, selection)), signed(growth(row[part], selection), points)),
    ],
  });
  /** @type {(side: "before" | "after") => Content} */
  const shareOf = (side) => ({
    rank: (row) => Math.abs(row.self[side].value),
    cell: (row) => [percent(share(row.self[side], selection[side]))],
  });
  /** @type {(side: "before" | "after") => Content} */
  const amountOf = (side) => ({ ...shareOf(side), cell: (row) => [amount(own(row, side))] });
  const difference = (/** @type {Row} */ row) => own(row, "after") - own(row, "before");
  return [
    { key: "change", title: "Self Δ", help: "Change in own cost, in points", ...changeOf("self") },
    {
      key: "total",
      title: "Total Δ",
      help: "Change with callees included, in points",
      ...changeOf("total"),
    },
    { key: "before", title: "Before", help: "Own share before", ...shareOf("before") },
    { key: "after", title: "After", help: "Own share after", ...shareOf("after") },
    { key: "was", title: "Was", help: "Own cost before", ...amountOf("before") },
    { key: "is", title: "Is", help: "Own cost after", ...amountOf("after") },
    {
      key: "difference",
      title: "Difference",
      help: "Own cost after, less that before",
      rank: (row) => Math.abs(difference(row)),
      cell: (row) => [signed(difference(row), amount)],
    },
  ];
}
