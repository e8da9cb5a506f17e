// The keys that work anywhere on the page.

import { find, part } from "#dom";
import { box } from "#search";
import * as state from "#state";
import * as theme from "#theme";
import { chooseView, NO_ZOOM, VIEWS } from "#viewer";

/** @param {import("#viewer").Viewer} viewer */
export function bindKeys({ flames }) {
  const help = find("help", HTMLDialogElement);
  part("show-help").onclick = () => help.showModal();
  part("toggle-theme").onclick = theme.toggle;

  /** @type {Record<string, () => void>} */
  const actions = {
    ...Object.fromEntries(VIEWS.map((view, i) => [i + 1, () => chooseView(view)])),
    "/": () => box.select(),
    "?": () => help.showModal(),
    n: () => flames[0].seek(1),
    N: () => flames[0].seek(-1),
    t: theme.toggle,
    Escape: () => state.set(state.get("search") ? { search: "" } : NO_ZOOM),
  };
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (document.querySelector("dialog[open]")) return;
    if (target === box) {
      if (key === "Escape") actions.Escape();
      if (key === "Escape" || key === "Enter") box.blur();
      if (key === "Enter") flames[0].seek(event.shiftKey ? -1 : 1);
    } else if (target instanceof HTMLSelectElement || target instanceof HTMLInputElement) {
      return;
    } else if (key in actions) {
      event.preventDefault();
      actions[key]();
    } else if (key !== "Enter" || target === document.body) {
      const flame = flames.find(({ active }) => active) ?? flames[0];
      if (flame.press(key)) event.preventDefault();
    }
  });
}
