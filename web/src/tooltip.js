// The one tooltip.

import { part } from "#dom";

const tooltip = part("tooltip");
const GAP = 14;

/**
 * @param {HTMLElement[]} content
 * @param {number} x In the window.
 * @param {number} y
 */
export function show(content, x, y) {
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  const left = Math.max(0, Math.min(x + GAP, innerWidth - offsetWidth - GAP));
  const top = y + GAP + offsetHeight < innerHeight ? y + GAP : y - GAP - offsetHeight;
  tooltip.style.translate = `${left}px ${Math.max(0, top)}px`;
}

export function hide() {
  tooltip.hidden = true;
}
