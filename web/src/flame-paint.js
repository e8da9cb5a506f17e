// Drawing the visible part of a call tree.

import { blank } from "#dom";
import { fitApart, FONT } from "#label";
import { finding, growth, share } from "#statistics";
import { changeColour, frameColour, token } from "#theme";
import { ALL } from "#tree";

/** @import { Func } from "#profile" */
/** @import { Node } from "#tree" */

export const ROW = 20;
/** Frames narrower than this many pixels are drawn together, as a thin strip. */
const NARROWEST = 1.5;
/** A change of this many points gets the strongest colour. */
const FULL_CHANGE = 20;
/** The narrowest frame that has a name on it, in pixels. */
export const NAMED = 28;

/**
 * @typedef {{start: number, width: number}} Span In the tree's unit.
 *
 * @typedef {object} Scene
 * @property {Node} zoom
 * @property {Span} span What fills the width; that of `zoom` once it has stopped moving.
 * @property {number} scrolled Pixels from the root's edge.
 * @property {boolean} upward
 * @property {Uint8Array | null} marks The functions to highlight.
 * @property {Node | null} cursor
 */

/**
 * @param {Node} node
 * @returns {Func}
 */
export function funcOf({ func, tree }) {
  if (func === ALL) return { name: "all", object: "", file: "", kind: "thread" };
  return tree.selection.profile.functions[func];
}

/**
 * Where `node` is on `canvas`, cut to its sides.
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 */
export function placer({ clientWidth, clientHeight }, { span, scrolled, upward }) {
  const x = (/** @type {number} */ at) =>
    Math.min(clientWidth, Math.max(0, ((at - span.start) / span.width) * clientWidth));
  return (/** @type {Span & {depth: number}} */ { start, width, depth }) => {
    const offset = depth * ROW - scrolled;
    const top = upward ? clientHeight - offset - ROW : offset;
    return { left: x(start), width: x(start + width) - x(start), top };
  };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 * @returns {Node[][]} The frames of each row, down to a screen past the last visible one.
 */
export function paint(canvas, scene) {
  const { zoom, span, marks, cursor } = scene;
  const context = blank(canvas);
  const place = placer(canvas, scene);
  const height = canvas.clientHeight;
  const narrowest = (NARROWEST * span.width) / canvas.clientWidth;
  const [ink, frameInk, match, matchInk, strip] = [
    "ink",
    "frame-ink",
    "match",
    "match-ink",
    "strip",
  ].map(token);
  context.font = FONT;
  context.textBaseline = "middle";

  const drawRow = (/** @type {Node[]} */ row) => {
    const { top } = place(row[0]);
    if (top <= -ROW || top >= height) return;
    const named = row.filter((node) => place(node).width >= NAMED);
    const labels = fitApart(
      named.map((node) => ({ name: funcOf(node).name, room: place(node).width - 9 })),
    );
    for (const node of row) draw(node, labels[named.indexOf(node)]);
  };

  const draw = (/** @type {Node} */ node, /** @type {string | undefined} */ label) => {
    const { left, width, top } = place(node);
    const marked = marks?.[node.func];
    const faded = marks ? !marked : node.depth < zoom.depth;
    context.globalAlpha = faded ? 0.35 : 1;
    context.fillStyle = marked ? match : colour(node);
    if (width < 8) return context.fillRect(left, top, width - 0.5, ROW - 1);
    context.beginPath();
    context.roundRect(left, top, width - 1, ROW - 1, 2.5);
    context.fill();
    if (!label) return;
    context.globalAlpha = faded ? 0.8 : 1;
    context.fillStyle = marked ? matchInk : faded ? ink : frameInk;
    context.fillText(label, left + 4, top + ROW / 2);
  };

  const drawStrip = (/** @type {Node} */ first, /** @type {Node} */ last) => {
    const { start, depth } = first;
    const { left, width, top } = place({ start, depth, width: last.start + last.width - start });
    context.globalAlpha = 1;
    context.fillStyle = strip;
    context.fillRect(left, scene.upward ? top + ROW - 6 : top, width, 5);
  };

  const rows = [];
  let row = zoom.tree.root.width > 0 ? [zoom.tree.root] : [];
  while (row.length > 0 && rows.length * ROW < scene.scrolled + 2 * height) {
    rows.push(row);
    drawRow(row);
    const next = [];
    for (const node of row) {
      for (const child of node.children) {
        if (child.width < narrowest) {
          drawStrip(child, node.children[node.children.length - 1]);
          break;
        }
        if (place(child).width > 0.5) next.push(child);
      }
    }
    row = next;
  }
  if (cursor) {
    const { left, width, top } = place(cursor);
    context.globalAlpha = 1;
    context.strokeStyle = ink;
    context.lineWidth = 1.5;
    context.strokeRect(left + 0.75, top + 0.75, Math.max(1, width - 2.5), ROW - 2.5);
  }
  return rows;
}

/**
 * `diff` judges functions, not frames. A frame has its function's finding if it moved the same way.
 * @param {Node} node
 */
export function findingOf({ func, amounts, tree: { selection } }) {
  const way = Math.sign(growth(amounts, selection));
  const found = [finding(func, "total", selection), finding(func, "self", selection)];
  return found.includes(way) ? way : 0;
}

/** @param {Node} node */
function colour(node) {
  const { selection } = node.tree;
  if (!selection.comparing && !selection.signed) return frameColour(funcOf(node));
  const size = selection.comparing
    ? Math.abs(growth(node.amounts, selection)) * findingOf(node)
    : share(node.amounts.after, selection.after);
  const strength = 0.25 + 0.75 * Math.min(1, Math.sqrt(Math.abs(size) / FULL_CHANGE));
  return changeColour(Math.sign(size) * strength);
}
