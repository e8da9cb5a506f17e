// The table of functions.

import { columnsOf } from "#columns";
import { describeRow } from "#describe";
import { find, keepingFocus, make, part, span } from "#dom";
import { fitApart } from "#label";
import { fingerprint } from "#profile";
import * as state from "#state";
import { frameColour } from "#theme";
import * as tooltip from "#tooltip";
import { grouped } from "#units";

/** @import { Column } from "#columns" */
/** @import { Func } from "#profile" */
/** @import { Selection } from "#selection" */
/** @import { Row } from "#totals" */

const PAGE = 100;
/** The padding and the dot, in pixels. */
const NAME_INDENT = 34;
const card = part("functions");
const head = part("table-head");
const body = part("table-body");
const more = find("table-more", HTMLButtonElement);
/** The function of each row. @type {Func[]} */
let listed = [];
/** The order and the search that the rows were chosen by. */
let listing = "";
let labelledWidth = 0;

body.onpointerleave = tooltip.hide;
new ResizeObserver(() => card.clientWidth === labelledWidth || label()).observe(card);

/**
 * @param {Selection} selection
 * @param {Row[]} rows
 * @param {(func: number) => void} inspect
 */
export function showTable(selection, rows, inspect) {
  const { functions } = selection.profile;
  card.classList.toggle("rates", Boolean(selection.verdict?.rate));
  const columns = columnsOf(selection);
  const byName = state.get("sort") === "name";
  const order = columns.find(({ key }) => key === state.get("sort")) ?? columns[0];
  const total = columns.find(({ key }) => key === "total") ?? order;
  const name = (/** @type {Row} */ row) => functions[row.func].name;
  const sorted = rows
    .map((row) =>
      byName ? { row, rank: 0, tie: 0 } : { row, rank: order.rank(row), tie: total.rank(row) },
    )
    .sort((a, b) => b.rank - a.rank || b.tie - a.tie || (name(a.row) < name(b.row) ? -1 : 1))
    .map(({ row }) => row);

  const extend = (/** @type {number} */ length) => {
    const added = sorted.slice(listed.length, length);
    listed = listed.concat(added.map(({ func }) => functions[func]));
    for (const row of added) body.append(line(selection, row, columns, inspect));
    more.hidden = listed.length === sorted.length;
    more.textContent = `Show more (${grouped(sorted.length - listed.length)} left)`;
    label();
  };
  more.onclick = () => {
    const next = listed.length;
    extend(2 * next + PAGE);
    /** @type {HTMLElement} */ (body.children[next]).focus();
  };

  // Newer data, or another choice of it, leaves the reader where they were.
  const wanted = `${state.get("sort")} ${state.get("search")}`;
  const [length, scrolled] = wanted === listing ? [listed.length, card.scrollTop] : [0, 0];
  const hadFocus = body.contains(document.activeElement);
  [listing, listed] = [wanted, []];
  keepingFocus(() => {
    card.dataset.columns = String(columns.length);
    head.replaceChildren(
      ...columns.map((it) => heading(it, !byName && it === order ? "descending" : null)),
      heading(
        { key: "name", title: "Function", help: "Sort by name" },
        byName ? "ascending" : null,
      ),
    );
    body.replaceChildren();
    extend(Math.max(PAGE, length));
    body.firstElementChild?.setAttribute("tabindex", "0");
    card.scrollTop = scrolled;
  });
  if (hadFocus && !body.contains(document.activeElement)) body.querySelector("tr")?.focus();
}

export function clearTable() {
  listed = [];
  body.replaceChildren();
  more.hidden = true;
}

/** @param {Func | undefined} func The function whose row stands out, if it has one. */
export function markRow(func) {
  body.querySelector(".chosen")?.classList.remove("chosen");
  if (func) body.children[listed.indexOf(func)]?.classList.add("chosen");
}

/** Fits the names to the room that the layout has left them. */
function label() {
  labelledWidth = card.clientWidth;
  const room = (body.querySelector("td:last-child")?.clientWidth ?? 0) - NAME_INDENT;
  const namesakes = Map.groupBy(listed, ({ name }) => name);
  // Only their objects tell namesakes apart, so those must show too.
  const part = (/** @type {string} */ name) => (namesakes.get(name)?.length === 1 ? 1 : 0.6);
  const labels = fitApart(listed.map(({ name }) => ({ name, room: room * part(name) })));
  body.querySelectorAll(".function").forEach((element, i) => (element.textContent = labels[i]));
}

/**
 * @param {Selection} selection
 * @param {Row} row
 * @param {Column[]} columns
 * @param {(func: number) => void} inspect
 */
function line(selection, row, columns, inspect) {
  const func = selection.profile.functions[row.func];
  const dot = span("dot");
  dot.style.background = frameColour({ name: "", kind: func.kind });
  const element = make(
    "tr",
    { id: `row-${fingerprint(func)}`, tabIndex: -1, onclick: () => inspect(row.func) },
    ...columns.map(({ key, cell }) => make("td", { className: key }, ...cell(row))),
    make(
      "td",
      {},
      dot,
      make("span", { className: "function", ariaLabel: func.name }),
      span("object", func.object),
    ),
  );
  element.onpointermove = ({ clientX, clientY }) =>
    tooltip.show(describeRow(selection, row), clientX, clientY);
  element.onfocus = () => {
    // Tab comes back to the row that it left.
    body.querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
    element.tabIndex = 0;
    if (!element.matches(":focus-visible")) return;
    element.scrollIntoView({ block: "nearest" });
    const { left, bottom } = element.getBoundingClientRect();
    tooltip.show(describeRow(selection, row), left, bottom - 10);
  };
  element.onblur = tooltip.hide;
  element.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = actions(element, func).get(event.key);
    if (action) event.preventDefault();
    action?.();
  };
  return element;
}

/**
 * What the keys do on a row. With a search, every row is a match.
 * @param {HTMLElement} element
 * @param {Func} func
 */
function actions(element, func) {
  const go = (/** @type {Element | null} */ row) => row instanceof HTMLElement && row.focus();
  const up = () => go(element.previousElementSibling);
  const down = () =>
    element.nextElementSibling || more.hidden ? go(element.nextElementSibling) : more.click();
  return new Map(
    Object.entries({
      ArrowUp: up,
      ArrowDown: down,
      N: up,
      n: down,
      Home: () => go(body.firstElementChild),
      End: () => go(body.lastElementChild),
      Enter: () => element.click(),
      c: () => element.click(),
      y: () => navigator.clipboard?.writeText(func.name),
    }),
  );
}

/**
 * @param {Pick<Column, "key" | "title" | "help">} column
 * @param {string | null} ariaSort
 */
function heading({ key, title, help }, ariaSort) {
  const onclick = () => state.set({ sort: key }, "replaceState");
  const button = make("button", { id: `sort-${key}`, title: help, onclick }, title);
  return make("th", { ariaSort, className: key }, button);
}
