// A frame or a function, in words and figures.

import { make, span } from "#dom";
import { change, margin, share } from "#statistics";
import { KINDS } from "#theme";
import { counted, percent, points, quantity, signed } from "#units";

/** @import { Func } from "#profile" */
/** @import { Amounts, Selection } from "#selection" */

/**
 * @param {Selection} selection
 * @param {Func} func
 * @param {Record<string, Amounts>} figures By heading.
 */
export function describe(selection, func, figures) {
  const place = [func.object, func.kind === "thread" ? "" : KINDS[func.kind].label, func.file];
  const rows = Object.entries(figures).map(([heading, amounts]) =>
    make(
      "tr",
      {},
      make("th", {}, heading),
      ...cells(selection, amounts).map((cell) => make("td", {}, cell)),
    ),
  );
  return [
    make("div", { className: "name" }, func.name),
    make("div", { className: "muted" }, place.filter(Boolean).join(" · ")),
    make("table", {}, ...rows),
  ];
}

/**
 * @param {Selection} selection
 * @param {Amounts} amounts
 */
function cells(selection, amounts) {
  const { unit, exact } = selection.event;
  const { after, before } = amounts;
  if (!selection.comparing) {
    return [
      make("b", {}, percent(share(after, selection.after))),
      exact || !after.count ? "" : span("muted", `± ${points(margin(after, selection.after))}`),
      after.value === after.count ? "" : quantity(after.value, unit),
      span("muted", counted(after.count, exact ? "event" : "sample")),
    ];
  }
  const { size, significant } = change(amounts, selection);
  return [
    `${percent(share(before, selection.before))} → ${percent(share(after, selection.after))}`,
    span(significant ? (size > 0 ? "more" : "less") : "muted", `${signed(size, points)} points`),
    `${quantity(before.value, unit)} → ${quantity(after.value, unit)}`,
    span("muted", significant ? "beyond noise" : "within noise"),
  ];
}
