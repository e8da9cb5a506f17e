// What was recorded, and what a reader should know before trusting it.

import { make, part, span } from "#dom";
import { effectiveSamples, THIN } from "#statistics";
import { changeColour, frameColour, KINDS } from "#theme";
import { counted, grouped, moment, percent, quantity } from "#units";

/** @import { Kind, Side } from "#profile" */
/** @import { Selection, Weights } from "#selection" */

/** @param {Selection} selection */
export function showSummary(selection) {
  const { after, before } = selection.profile;
  const { commandLine, host, kernel, startMs, durationNs, busy } = after.about;
  // The program that was run says more than the profiler's own path and options.
  const subject = commandLine.replace(/^.*? -- |^\S*\//, "");
  const title = before ? "Comparison" : subject || "Profile";
  Object.assign(part("title"), { textContent: title, title: commandLine });
  document.title = `${title} – profiler`;
  const context = [host, kernel && `Linux ${kernel}`, startMs && moment(startMs)];
  part("context").textContent = context.filter(Boolean).join(" · ");

  /** @type {(format: (weights: Weights, side: Side) => string) => string} */
  const both = (format) =>
    (before ? `${format(selection.before, before)} → ` : "") + format(selection.after, after);
  const { name, unit, exact } = selection.event;
  const { total } = selection.after;
  const figures = [
    [both(({ total }) => grouped(total.count)), exact ? "events" : "samples"],
    [total.value !== total.count && both(({ total }) => quantity(total.value, unit)), name],
    [durationNs && both((_, { about }) => quantity(about.durationNs, "nanoseconds")), "duration"],
    [busy !== null && both((_, { about }) => percent(about.busy ?? 0)), "CPUs busy"],
  ];
  part("figures").replaceChildren(
    ...figures.flatMap(([figure, caption]) =>
      figure ? make("div", {}, make("dd", {}, `${figure}`), make("dt", {}, `${caption}`)) : [],
    ),
  );
  part("cautions").replaceChildren(
    ...(before ? cautions(selection, "before", "Before: ") : []),
    ...cautions(selection, "after", before ? "After: " : ""),
  );
}

/**
 * @param {Selection} selection
 * @param {"before" | "after"} side
 * @param {string} prefix
 */
function cautions(selection, side, prefix) {
  const { total } = selection[side];
  const lines = [...(selection.profile[side]?.about.cautions ?? [])];
  const samples = effectiveSamples(selection[side]);
  if (!selection.event.exact && samples > 0 && Math.round(samples) < THIN) {
    const cause =
      total.count < THIN
        ? `only ${counted(total.count, "sample")}`
        : "a few heavy samples outweigh the rest";
    lines.push(
      `Thin profile: ${cause}, so a share can be off by ${grouped(100 / Math.sqrt(samples))} points.`,
    );
  }
  return lines.map((line) => make("li", {}, prefix + line));
}

/** @param {Selection} selection */
export function showLegend({ comparing, profile }) {
  const kinds = new Set(profile.functions.map(({ kind }) => kind));
  const entries = comparing
    ? [
        [changeColour(0.8), "larger share"],
        [changeColour(-0.8), "smaller share"],
        [changeColour(0), "within noise"],
      ]
    : /** @type {Kind[]} */ (Object.keys(KINDS))
        .filter((kind) => kind !== "thread" && kinds.has(kind))
        .map((kind) => [frameColour({ name: "", kind }), KINDS[kind].label]);
  part("legend").replaceChildren(...entries.map(([colour, label]) => legendEntry(colour, label)));
}

/**
 * @param {string} colour
 * @param {string} label
 */
export function legendEntry(colour, label) {
  const dot = span("dot");
  dot.style.background = colour;
  return span("entry", dot, label);
}
