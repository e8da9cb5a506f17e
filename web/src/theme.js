// Light and dark, and the colours of what is drawn on a canvas.

import { hash } from "#profile";
import * as state from "#state";

/** @import { Func, Kind } from "#profile" */

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @type {Record<Kind, {label: string, hue: number, spread: number, chroma: number}>} */
export const KINDS = {
  native: { label: "native", hue: 62, spread: 44, chroma: 0.115 },
  kernel: { label: "kernel", hue: 240, spread: 26, chroma: 0.085 },
  jit: { label: "JIT", hue: 148, spread: 30, chroma: 0.11 },
  interpreted: { label: "interpreted", hue: 300, spread: 20, chroma: 0.09 },
  unnamed: { label: "no name", hue: 60, spread: 0, chroma: 0.02 },
  thread: { label: "thread", hue: 260, spread: 0, chroma: 0.012 },
};

const SHADES = 12;
const [LIGHT_FRAMES, DARK_FRAMES] = [0.84, 0.74].map(framePalette);

let dark = false;

/** Follows the URL or, if that does not say, the system. */
export function apply() {
  dark = state.get("theme") ? state.get("theme") === "dark" : prefersDark.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

export function isDark() {
  return dark;
}

export function toggle() {
  state.set({ theme: dark ? "light" : "dark" }, "replaceState");
}

/** @param {() => void} listener Called when the system's preference changes. */
export function watch(listener) {
  prefersDark.addEventListener("change", listener);
}

/**
 * A colour from the style sheet.
 * @param {string} name
 */
export function token(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * The kind gives the hue; the name varies it, so that neighbours differ.
 * @param {Pick<Func, "name" | "kind">} func
 */
export function frameColour({ name, kind }) {
  // A canvas is slow to parse a colour that it has not seen lately, so there are few.
  const shade = name ? hash(name) % SHADES : SHADES / 2;
  return (dark ? DARK_FRAMES : LIGHT_FRAMES)[kind][shade];
}

/** @param {number} lightness */
function framePalette(lightness) {
  const entries = Object.entries(KINDS).map(([kind, { hue, spread, chroma }]) => {
    const shades = Array.from({ length: SHADES }, (_, i) => {
      const turn = (i / SHADES - 0.5) * spread;
      return `oklch(${lightness + turn / 900 + ((i % 3) - 1) * 0.018} ${chroma} ${hue + turn})`;
    });
    return /** @type {const} */ ([kind, shades]);
  });
  return Object.fromEntries(entries);
}

/** @param {number} strength From -1, blue, to 1, red. */
export function changeColour(strength) {
  const size = Math.round(Math.abs(strength) * SHADES) / SHADES;
  const lightness = dark ? 0.68 : 0.91 - size * 0.19;
  return `oklch(${lightness} ${size * 0.16} ${strength > 0 ? 25 : 252})`;
}

/** @param {number} index Of a series in a chart. */
export function seriesColour(index) {
  const hues = [55, 245, 150, 15, 300, 195];
  const lightness = (dark ? 0.62 : 0.7) + (index < hues.length ? 0 : 0.15);
  return `oklch(${lightness} 0.12 ${hues[index % hues.length] + (index < hues.length ? 0 : 35)})`;
}
