// What was recorded, and what a reader should know before trusting it.

import { stretch, zoned } from "#clock";
import { make, part, span } from "#dom";
import { effectiveSamples, THIN } from "#statistics";
import { changeColour, frameColour, KINDS } from "#theme";
import { counted, fixed, grouped, isTime, quantity } from "#units";

/** @import { Kind, Profile, Side } from "#profile" */
/** @import { Selection, Weights } from "#selection" */

/** @param {Selection} selection */
export function showSummary(selection) {
  const { after, before } = selection.profile;
  const { durationNs, busy } = after.about;
  showHeading(selection.profile);

  /** @type {(format: (weights: Weights, side: Side) => string) => string} */
  const both = (format) =>
    (before ? `${format(selection.before, before)} → ` : "") + format(selection.after, after);
  const { name, unit, exact } = selection.event;
  const isCount = [selection.before, selection.after].every(
    ({ total }) => total.value === total.count,
  );
  const isPlain = isTime(unit) || ["bytes", "count", ""].includes(unit);
  const figures = [
    [both(({ total }) => grouped(total.count)), exact ? "events" : "samples"],
    [
      !isCount && both(({ total }) => quantity(total.value, unit)),
      isPlain ? name : `${name} (${unit})`,
    ],
    [durationNs && both((_, { about }) => quantity(about.durationNs, "nanoseconds")), "duration"],
    [
      busy !== null &&
        both((_, { about }) => (about.busy === null ? "?" : `${fixed(about.busy, 1)}%`)),
      "CPUs busy",
    ],
  ];
  part("figures").replaceChildren(
    ...figures.flatMap(([figure, caption]) =>
      figure ? make("div", {}, make("dd", {}, `${figure}`), make("dt", {}, `${caption}`)) : [],
    ),
  );
  const lines = selection.verdict?.lines ?? [];
  part("verdict").replaceChildren(...lines.map((line) => make("li", {}, line)));
  part("cautions").replaceChildren(
    ...(before ? cautions(selection, "before", "Before: ") : []),
    ...cautions(selection, "after", before ? "After: " : ""),
  );
}

export function clearSummary() {
  for (const id of ["context", "figures", "verdict", "cautions"]) part(id).replaceChildren();
}

/** @param {Profile} profile */
function showHeading({ origin: { inputs, filters }, before, after }) {
  const { commandLine, host, kernel } = after.about;
  // The program that was run says more than the profiler's own path and options.
  const subject = before ? "" : commandLine.replace(/^.*? -- |^\S*\//, "");
  const named = inputs.join(" → ");
  const title = (/^\S+ daemon\b/.test(commandLine) ? "" : subject) || named || "Profile";
  Object.assign(part("title"), { textContent: title, title: before ? named : commandLine });
  document.title = `${title} – profiler`;
  const times = [before, after].flatMap((side) => {
    if (!side?.about.startMs) return [];
    const { startMs: since, durationNs } = side.about;
    return durationNs ? stretch({ since, until: since + durationNs / 1e6 }) : zoned(since);
  });
  const context = [
    title === named ? "" : named,
    host,
    kernel && `Linux ${kernel}`,
    times.join(" → "),
  ];
  part("context").replaceChildren(
    context.filter(Boolean).join(" · "),
    ...filters.flatMap((filter) => [" ", make("code", { className: "filter" }, filter)]),
  );
}

/**
 * @param {Selection} selection
 * @param {"before" | "after"} side
 * @param {string} prefix
 */
function cautions(selection, side, prefix) {
  const { total, sampled } = selection[side];
  const lines = [...(selection.profile[side]?.about.cautions ?? [])];
  const samples = effectiveSamples(selection[side]);
  if (sampled && Math.round(samples) < THIN) {
    const cause =
      total.count < THIN
        ? `only ${counted(total.count, "sample")}`
        : "a few heavy samples outweigh the rest";
    const error = fixed(100 / Math.sqrt(samples), 0);
    lines.push(`Thin profile: ${cause}, so a share can be off by ${error} points.`);
  }
  return lines.map((line) => make("li", {}, prefix + line));
}

/** @param {Selection} selection */
export function showLegend({ comparing, signed, profile }) {
  const kinds = new Set(profile.functions.map(({ kind }) => kind));
  const changes = comparing ? ["grew", "shrank", "within noise"] : ["positive", "negative"];
  const entries =
    comparing || signed
      ? changes.map((label, i) => [changeColour([0.8, -0.8, 0][i]), label])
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
