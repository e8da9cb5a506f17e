// The processes that crashed, grouped by stack.

import { stretch, zoned } from "#clock";
import { find, make, part, span } from "#dom";
import { counted, grouped } from "#units";

/** @import { Crash, Crashes, Range } from "#api" */

const button = part("show-crashes");
const signals = find("crash-signal", HTMLSelectElement);

/**
 * Sets the button that opens the list.
 * @param {Crashes} found
 * @param {Range} range
 */
export function offerCrashes({ crashes, total }, range) {
  button.hidden = total === 0;
  button.textContent = `▼ ${number(total)}`;
  button.onclick = () => openCrashes(crashes, range, total);
}

/**
 * @param {Crash[]} crashes Latest first.
 * @param {Range} range
 */
export function openCrashes(crashes, range, total = crashes.length) {
  const cut = `. These are the latest of ${grouped(total)}: choose a shorter range for the others.`;
  part("crash-times").textContent = stretch(range) + (crashes.length < total ? cut : "");
  const bySignal = Map.groupBy(crashes, ({ signal }) => signal);
  signals.replaceChildren(
    new Option("all", ""),
    ...[...bySignal].map(([name, { length }]) => new Option(`${name} · ${grouped(length)}`, name)),
  );
  signals.onchange = () => list((signals.value && bySignal.get(signals.value)) || crashes);
  list(crashes);
  find("crashes", HTMLDialogElement).showModal();
}

/** @param {Crash[]} crashes */
function list(crashes) {
  const byStack = Map.groupBy(crashes, ({ signal, stack }) => JSON.stringify([signal, stack]));
  const groups = [...byStack.values()].sort((a, b) => b.length - a.length);
  part("crash-title").textContent =
    `${number(crashes.length)}, with ${counted(groups.length, "stack")}`;
  part("crash-list").replaceChildren(...groups.map((group, i) => entry(group, i === 0)));
}

/**
 * @param {Crash[]} group With one signal and stack.
 * @param {boolean} open
 */
function entry(group, open) {
  const [{ signal, stack, time_ms }] = group;
  const programs = [...new Set(group.map(({ comm }) => comm))];
  const occurrences = group.map(({ time_ms, host, comm, pid }) => {
    const who = pid === null ? comm : `${comm} (${pid})`;
    return make("li", {}, [zoned(time_ms), who, host].filter(Boolean).join(" · "));
  });
  return make(
    "details",
    { open },
    make(
      "summary",
      {},
      make("b", {}, `${grouped(group.length)} × ${programs.slice(0, 3).join(", ")}`),
      span("more", signal),
      span("muted", `${group.length > 1 ? "last at " : ""}${zoned(time_ms)}`),
    ),
    make("ol", { start: 0 }, ...stack.toReversed().map((name) => make("li", {}, name))),
    make("ul", { className: "occurrences" }, ...occurrences),
  );
}

/** @param {number} count */
function number(count) {
  return counted(count, "crash", "crashes");
}
