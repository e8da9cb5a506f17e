// A frame or a function, in words and figures.

import { make, span } from "#dom";
import { finding, growth, margin, share, tone } from "#statistics";
import { KINDS } from "#theme";
import { counted, figure as amount, percent, plusMinus, points, quantity, signed } from "#units";

/** @import { Func } from "#profile" */
/** @import { Amounts, Selection } from "#selection" */
/** @import { Row } from "#totals" */

/** @typedef {{heading: string, amounts: Amounts, found: number, remark?: string}} Figure */

/**
 * @param {Selection} selection
 * @param {Row} row
 */
export function describeRow(selection, row) {
  const figure = (/** @type {"self" | "total"} */ part, /** @type {string} */ heading) => {
    const found = finding(row.func, part, selection);
    return { heading, amounts: row[part], found, remark: found ? "beyond noise" : "" };
  };
  const figures = [figure("total", "Total"), figure("self", "Self")];
  return describe(selection, selection.profile.functions[row.func], figures);
}

/**
 * @param {Selection} selection
 * @param {Func} func
 * @param {Figure[]} figures
 */
export function describe(selection, func, figures) {
  const rows = figures.map((figure) =>
    make(
      "tr",
      {},
      make("th", {}, figure.heading),
      ...cells(selection, figure).map((cell) => make("td", {}, cell)),
    ),
  );
  const kind = func.kind === "thread" ? "" : KINDS[func.kind].label;
  return [naming(func.name, [func.object, kind, func.file]), make("table", {}, ...rows)];
}

/**
 * @param {string} name
 * @param {string[]} remarks
 */
export function naming(name, remarks) {
  return make(
    "div",
    { className: "naming" },
    make("div", { className: "name" }, name),
    make("div", { className: "muted" }, remarks.filter(Boolean).join(" · ")),
  );
}

/**
 * @param {Selection} selection
 * @param {Figure} figure
 */
function cells(selection, { amounts, found, remark }) {
  const { unit, exact } = selection.event;
  const { after, before } = amounts;
  if (!selection.comparing) {
    const isSampled = selection.after.sampled && after.count > 0;
    return [
      make("b", {}, percent(share(after, selection.after))),
      isSampled ? span("muted", plusMinus(margin(after, selection.after))) : "",
      after.value === after.count ? "" : quantity(after.value, unit),
      span("muted", counted(after.count, exact ? "event" : "sample")),
    ];
  }
  const { factors = [1, 1], rate = null } = selection.verdict ?? {};
  return [
    `${percent(share(before, selection.before))} → ${percent(share(after, selection.after))}`,
    span(tone(found), `${signed(growth(amounts, selection), points)} points`),
    [before, after].map(({ value }, side) => amount(value * factors[side], unit, rate)).join(" → "),
    span("muted", remark ?? ""),
  ];
}
