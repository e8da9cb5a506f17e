// The table of functions.

import { describe } from "#describe";
import { find, make, part, span } from "#dom";
import { fit } from "#label";
import * as state from "#state";
import { change, margin, share } from "#statistics";
import { frameColour } from "#theme";
import * as tooltip from "#tooltip";
import { grouped, percent, points, signed } from "#units";

/** @import { Amounts, Selection } from "#selection" */
/** @import { Row } from "#totals" */

/**
 * @typedef {object} Column
 * @property {string} key In the URL.
 * @property {string} title
 * @property {string} help
 * @property {(row: Row) => number} rank
 * @property {(row: Row) => (Node | string)[]} cell
 */

const PAGE = 100;
/** The padding and the dot, in pixels. */
const NAME_INDENT = 34;
const head = part("table-head");
const body = part("table-body");
const more = find("table-more", HTMLButtonElement);

body.onpointerleave = tooltip.hide;
body.onkeydown = (event) => {
  const row = event.target;
  if (!(row instanceof HTMLTableRowElement)) return;
  const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
  if (next instanceof HTMLElement) next.focus();
  if (event.key === "Enter") row.click();
  if (next !== undefined || event.key === "Enter") event.preventDefault();
};

/**
 * @param {Selection} selection
 * @param {Row[]} rows
 * @param {(func: number) => void} inspect
 */
export function showTable(selection, rows, inspect) {
  const { functions } = selection.profile;
  const columns = selection.comparing ? changeColumns(selection) : shareColumns(selection);
  const byName = state.get("sort") === "name";
  const order = columns.find(({ key }) => key === state.get("sort")) ?? columns[0];
  const total = columns[columns.length - 1];
  const name = (/** @type {Row} */ row) => functions[row.func].name;
  const sorted = rows
    .map((row) =>
      byName ? { row, rank: 0, tie: 0 } : { row, rank: order.rank(row), tie: total.rank(row) },
    )
    .sort((a, b) => b.rank - a.rank || b.tie - a.tie || (name(a.row) < name(b.row) ? -1 : 1));

  head.replaceChildren(
    ...columns.map((column) => heading(column, !byName && column === order ? "descending" : null)),
    heading({ key: "name", title: "Function", help: "Sort by name" }, byName ? "ascending" : null),
  );
  const room = (head.lastElementChild?.clientWidth ?? 0) - NAME_INDENT;
  const line = (/** @type {Row} */ row) => {
    const func = functions[row.func];
    const dot = span("dot");
    dot.style.background = frameColour({ name: "", kind: func.kind });
    const figures = { Total: row.total, Self: row.self };
    const element = make(
      "tr",
      {
        tabIndex: row === sorted[0].row ? 0 : -1,
        onclick: () => inspect(row.func),
        onpointermove: (event) =>
          tooltip.show(describe(selection, func, figures), event.clientX, event.clientY),
      },
      ...columns.map(({ cell }) => make("td", {}, ...cell(row))),
      make("td", {}, dot, span("function", fit(func.name, room)), span("object", func.object)),
    );
    element.dataset.func = String(row.func);
    return element;
  };
  more.onclick = () => {
    const shown = body.children.length;
    body.append(...sorted.slice(shown, 2 * shown + PAGE).map(({ row }) => line(row)));
    const left = sorted.length - body.children.length;
    more.hidden = left === 0;
    more.textContent = `Show more (${grouped(left)} left)`;
  };
  body.replaceChildren();
  more.click();
}

/** @param {number} func The function whose row stands out, if it has one. */
export function markRow(func) {
  body.querySelector(".chosen")?.classList.remove("chosen");
  body.querySelector(`[data-func="${func}"]`)?.classList.add("chosen");
}

/**
 * @param {Pick<Column, "key" | "title" | "help">} column
 * @param {string | null} ariaSort
 */
function heading({ key, title, help }, ariaSort) {
  const onclick = () => state.set({ sort: key }, "replaceState");
  return make("th", { ariaSort, className: key }, make("button", { title: help, onclick }, title));
}

/**
 * @param {Selection} selection
 * @returns {Column[]}
 */
function shareColumns({ after, event }) {
  const bar = (/** @type {Amounts} */ amounts) => {
    const element = span("bar", percent(share(amounts.after, after)));
    element.style.setProperty("--share", `${share(amounts.after, after) * 100}%`);
    return element;
  };
  const noise = (/** @type {Row} */ { self }) =>
    event.exact || margin(self.after, after) < 0.00005
      ? ""
      : `±${points(margin(self.after, after))}`;
  return [
    {
      key: "self",
      title: "Self",
      help: "In the function itself, ± one standard deviation of sampling noise",
      rank: (row) => row.self.after.value,
      cell: (row) => [bar(row.self), span("margin", noise(row))],
    },
    {
      key: "total",
      title: "Total",
      help: "In the function and all that it calls",
      rank: (row) => row.total.after.value,
      cell: (row) => [bar(row.total)],
    },
  ];
}

/**
 * @param {Selection} selection
 * @returns {Column[]}
 */
function changeColumns(selection) {
  /** @type {(part: "self" | "total") => Pick<Column, "rank" | "cell">} */
  const changeOf = (part) => ({
    rank: (row) => Math.abs(change(row[part], selection).size),
    cell: (row) => {
      const { size, significant } = change(row[part], selection);
      return [span(significant ? (size > 0 ? "more" : "less") : "muted", signed(size, points))];
    },
  });
  /** @type {(side: "before" | "after") => Pick<Column, "rank" | "cell">} */
  const shareOf = (side) => ({
    rank: (row) => row.self[side].value,
    cell: (row) => [percent(share(row.self[side], selection[side]))],
  });
  return [
    { key: "change", title: "Self Δ", help: "Change in own share, in points", ...changeOf("self") },
    { key: "before", title: "Before", help: "Own share before", ...shareOf("before") },
    { key: "after", title: "After", help: "Own share after", ...shareOf("after") },
    {
      key: "total",
      title: "Total Δ",
      help: "Change in share, callees included",
      ...changeOf("total"),
    },
  ];
}
