// Keeps the table, the graphs and the pickers in step with the profile and the URL.

import { describe } from "#describe";
import { part } from "#dom";
import { Flame } from "#flame";
import { Latest } from "#latest";
import { showPickers } from "#pickers";
import { search } from "#search";
import { Selection } from "#selection";
import * as state from "#state";
import { showLegend, showSummary } from "#summary";
import { markRow, showTable } from "#table";
import { isDark } from "#theme";
import { totals } from "#totals";
import { ALL, Tree } from "#tree";

/** @import { Profile } from "#profile" */

export const VIEWS = ["flame", "inverted", "function"];
export const NO_ZOOM = { zoom: "", "zoom-callers": "" };

/** @param {string} view */
export function chooseView(view) {
  state.set({ view: view === VIEWS[0] ? "" : view, ...NO_ZOOM });
}

export class Viewer {
  /** @type {Profile | undefined} */
  #profile;
  /** @type {Latest<{selection: Selection, rows: import("#totals").Row[]}>} */
  #selected = new Latest();
  /** @type {Latest<Uint8Array | null>} */
  #marks = new Latest();
  /** @type {Latest<void>} */
  #table = new Latest();
  /** @type {Latest<Tree[]>} */
  #trees = new Latest();

  #inspect = (/** @type {number} */ func) => {
    const chosen = this.#profile?.functions[func];
    if (!chosen || chosen.kind === "thread") return;
    state.set({ view: "function", function: chosen.name, object: chosen.object, ...NO_ZOOM });
  };
  flames = [
    new Flame(part("graph"), "zoom", this.#inspect),
    new Flame(part("callers"), "zoom-callers", this.#inspect),
  ];

  constructor() {
    for (const view of VIEWS) part(`view-${view}`).onclick = () => chooseView(view);
    part("reset").onclick = () => state.set(NO_ZOOM);
  }

  /** @param {Profile} profile */
  render(profile) {
    this.#profile = profile;
    const picks = ["event", ...profile.facets.map(({ key }) => key)].map(state.get);
    const { selection, rows } = this.#selected.get([profile, ...picks], () => {
      const selection = new Selection(profile, state.get);
      showSummary(selection);
      showPickers(selection);
      return { selection, rows: totals(selection) };
    });
    const marks = this.#marks.get([selection, state.get("search")], () => search(selection));
    this.#table.get([selection, marks, state.get("sort"), isDark(), innerWidth], () => {
      showTable(selection, marks ? rows.filter(({ func }) => marks[func]) : rows, this.#inspect);
      showLegend(selection);
    });

    const view = VIEWS.includes(state.get("view")) ? state.get("view") : VIEWS[0];
    for (const name of VIEWS) part(`view-${name}`).ariaPressed = String(name === view);
    const row = view === "function" ? chosenRow(profile, rows) : undefined;
    markRow(row?.func ?? ALL);
    part("callers").hidden = part("subject").hidden = !row;
    if (row) {
      const figures = { Total: row.total, Self: row.self };
      part("subject").replaceChildren(...describe(selection, profile.functions[row.func], figures));
    }
    part("empty").hidden = selection.stacks.length > 0;
    part("reset").hidden = !Object.keys(NO_ZOOM).some(state.get);

    const trees = this.#trees.get([selection, view, row], () =>
      row
        ? [new Tree(selection, "callees", row.func), new Tree(selection, "callers", row.func)]
        : [new Tree(selection, view === "inverted" ? "callers" : "callees", ALL)],
    );
    trees.forEach((tree, i) => this.flames[i].show(tree, marks));
  }
}

/**
 * The function that the URL names, or else the one with the most cost of its own.
 * @param {Profile} profile
 * @param {import("#totals").Row[]} rows
 */
function chosenRow({ functions }, rows) {
  const [name, object] = [state.get("function"), state.get("object")];
  return (
    rows.find(
      ({ func }) => functions[func].name === name && (!object || functions[func].object === object),
    ) ??
    rows.reduce((best, row) => (row.self.after.value > best.self.after.value ? row : best), rows[0])
  );
}
