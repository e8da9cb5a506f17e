// The menus that narrow the profile: event, process, thread and so on.

import { keepingFocus, make, part } from "#dom";
import * as state from "#state";
import { grouped, percent } from "#units";

/** @import { Selection } from "#selection" */

/** A browser is slow to build a longer menu, and nobody reads one. */
const MOST_CHOICES = 300;

/** @param {Selection} selection */
export function showPickers(selection) {
  const { events, facets } = selection.profile;
  /** @type {HTMLElement[]} */
  const menus = [];
  if (events.length > 1 || selection.eventIndex < 0) {
    menus.push(
      picker(
        "event",
        events.map(({ name }) => new Option(name, name)),
        selection.event.name,
      ),
    );
  }
  for (const facet of facets) {
    const chosen = state.get(facet.key);
    if (facet.values.length < 2 && !chosen) continue;
    const choices = selection.choices(facet);
    const options = choices
      .slice(0, MOST_CHOICES)
      .map(({ value, share }) => new Option(`${value} · ${percent(share)}`, value));
    if (choices.length > MOST_CHOICES) {
      const rest = `and ${grouped(choices.length - MOST_CHOICES)} lighter ones`;
      options.push(make("option", { disabled: true }, rest));
    }
    // A comparison has verdicts for one choice at a time.
    const others = selection.comparing ? facets.map(({ key }) => key) : [];
    menus.push(picker(facet.key, [new Option("all", ""), ...options], chosen, others));
  }
  keepingFocus(() => part("pickers").replaceChildren(...menus));
}

/**
 * A menu that sets `key` in the URL.
 * @param {string} key
 * @param {HTMLOptionElement[]} options
 * @param {string} chosen
 * @param {string[]} cleared The keys that a choice removes.
 */
export function picker(key, options, chosen, cleared = []) {
  const select = make("select", { id: `pick-${key}` }, ...options);
  if (!options.some(({ value }) => value === chosen)) select.append(new Option(chosen, chosen));
  select.value = chosen;
  const clearing = Object.fromEntries(cleared.map((key) => [key, ""]));
  select.onchange = () => state.set({ ...clearing, [key]: select.value });
  return make("label", { className: "picker" }, key, select);
}
