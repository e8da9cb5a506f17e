// A flame graph that answers to the pointer and the keyboard.

import { describe } from "#describe";
import { blank, make } from "#dom";
import { findingOf, funcOf, NAMED, paint, placer, ROW } from "#flame-paint";
import { Latest } from "#latest";
import * as state from "#state";
import * as tooltip from "#tooltip";

/** @import { Scene } from "#flame-paint" */
/** @import { Node, Tree } from "#tree" */

const GLIDE_MS = 160;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

export class Flame {
  /** @type {Scene | undefined} */
  #scene;
  /** @type {Node[][]} */
  #rows = [];
  #animation = 0;
  /** @type {Latest<{nodes: Node[], at: number}>} */
  #matches = new Latest();
  /** A match that is waiting for its zoom. @type {Node | null} */
  #sought = null;
  /** Where the tooltip was last put. */
  #pointer = { x: 0, y: 0 };
  // The canvas is only as large as the window; an empty element gives the scroll bar its length.
  #canvas = make("canvas", {});
  #extent = make("div", { className: "extent" });
  #scroller = make(
    "div",
    { className: "scroller", tabIndex: 0, role: "application" },
    this.#extent,
  );

  /**
   * @param {HTMLElement} element
   * @param {string} zoomKey Where in the URL the zoom is kept.
   * @param {(func: number) => void} inspect Shows a function's callers and callees.
   */
  constructor(element, zoomKey, inspect) {
    this.zoomKey = zoomKey;
    this.inspect = inspect;
    this.upward = element.classList.contains("upward");
    const scroller = this.#scroller;
    scroller.ariaLabel = "Flame graph. Arrow keys move, Enter zooms.";
    element.append(this.#canvas, scroller);
    new ResizeObserver(() => this.#draw()).observe(this.#extent);
    new ResizeObserver(() => this.#draw()).observe(element);
    scroller.onscroll = () => this.#draw();
    scroller.onpointermove = (event) =>
      this.#point(this.#under(event), event.clientX, event.clientY);
    scroller.onpointerleave = scroller.onblur = () => this.#point(null, 0, 0);
    scroller.onclick = (event) => this.#zoom(this.#under(event));
    scroller.oncontextmenu = (event) => {
      const node = this.#under(event);
      if (!node) return;
      event.preventDefault();
      inspect(node.func);
    };
    scroller.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.press(event.key)) event.preventDefault();
    };
  }

  /**
   * @param {Tree} tree
   * @param {Uint8Array | null} marks
   */
  show(tree, marks) {
    const last = this.#scene;
    const old = last?.zoom.tree === tree ? last : undefined;
    const zoom = tree.find(state.get(this.zoomKey));
    const { upward } = this;
    const scene = {
      zoom,
      marks,
      upward,
      span: old?.span ?? zoom,
      scrolled: 0,
      cursor: old?.cursor ?? null,
    };
    this.#scene = scene;
    if (!old && last?.zoom.tree.subject === tree.subject && last.zoom.address === zoom.address) {
      // Newer data, or another choice of it, leaves the reader where they were.
      const cursor = last.cursor && tree.find(last.cursor.address);
      if (cursor) this.#point(cursor, this.#pointer.x, this.#pointer.y);
    } else if (old?.zoom !== zoom) {
      if (last?.cursor) tooltip.hide();
      scene.cursor = null;
      if (!old) this.#scrollTo(0);
      this.#reveal(zoom);
    }
    cancelAnimationFrame(this.#animation);
    const from = scene.span;
    const began = performance.now();
    const glide = () => {
      const still = from === zoom || reducedMotion.matches;
      const left = still ? 0 : Math.max(0, 1 - (performance.now() - began) / GLIDE_MS) ** 3;
      const start = zoom.start + (from.start - zoom.start) * left;
      scene.span = left ? { start, width: zoom.width + (from.width - zoom.width) * left } : zoom;
      this.#draw();
      if (left) this.#animation = requestAnimationFrame(glide);
      else this.#arrive();
    };
    glide();
  }

  /**
   * Acts on a key, if it is one of the graph's.
   * @param {string} key
   */
  press(key) {
    if (!this.#scene) return false;
    const { cursor, zoom } = this.#scene;
    const node = cursor ?? zoom;
    const row = this.#rows[node.depth] ?? [];
    const [inward, outward] = this.upward ? ["ArrowUp", "ArrowDown"] : ["ArrowDown", "ArrowUp"];
    /** @type {Record<string, () => void>} */
    const actions = {
      [inward]: () =>
        this.#move(node.depth < zoom.depth ? this.#rows[node.depth + 1]?.[0] : node.children[0]),
      [outward]: () => this.#move(node.parent),
      ArrowLeft: () => this.#move(row[row.indexOf(node) - 1]),
      ArrowRight: () => this.#move(row[row.indexOf(node) + 1]),
      Enter: () => this.#zoom(node),
      Backspace: () => this.#zoom(zoom.parent),
      c: () => this.inspect(node.func),
      y: () => navigator.clipboard?.writeText(funcOf(node).name),
    };
    actions[key]?.();
    return key in actions;
  }

  /**
   * Goes to the next frame that the search has marked, and zooms if it could not be read.
   * @param {1 | -1} way
   */
  seek(way) {
    if (!this.#scene?.marks) return;
    const { zoom, marks } = this.#scene;
    const { tree } = zoom;
    const matches = this.#matches.get([tree, marks], () => ({
      nodes: tree.matches(marks),
      at: -1,
    }));
    const { nodes, at } = matches;
    if (nodes.length === 0) return;
    matches.at = (Math.max(at, way < 0 ? 0 : -1) + way + nodes.length) % nodes.length;
    const node = (this.#sought = nodes[matches.at]);
    const isLegible = (/** @type {Node} */ within) =>
      (node.width / within.width) * this.#canvas.clientWidth >= NAMED;
    let frame = node;
    while (frame !== zoom && frame.parent && isLegible(frame.parent)) frame = frame.parent;
    this.#scroller.focus();
    if (frame === zoom) this.#arrive();
    else state.set({ [this.zoomKey]: frame.address }, "replaceState");
  }

  #arrive() {
    const node = this.#sought;
    this.#sought = null;
    if (node?.tree === this.#scene?.zoom.tree) this.#move(node);
  }

  /** Shows nothing. */
  clear() {
    this.#point(null, 0, 0);
    this.#scene = undefined;
    this.#extent.style.height = "0";
    blank(this.#canvas);
  }

  /** Whether the pointer or the keyboard is on one of the frames. */
  get active() {
    return Boolean(this.#scene?.cursor);
  }

  #draw() {
    if (!this.#scene || this.#extent.clientWidth === 0) return;
    this.#canvas.style.width = `${this.#extent.clientWidth}px`;
    this.#scene.scrolled = Math.abs(this.#scroller.scrollTop);
    this.#rows = paint(this.#canvas, this.#scene);
    this.#extent.style.height = `${this.#rows.length * ROW}px`;
  }

  /** @param {number} offset From the root's edge. */
  #scrollTo(offset) {
    this.#scroller.scrollTop = this.upward ? -offset : offset;
  }

  /**
   * Scrolls until `node` and the row after it are in view.
   * @param {Node} node
   */
  #reveal({ depth }) {
    const { scrollTop, clientHeight } = this.#scroller;
    const offset = depth * ROW - Math.abs(scrollTop);
    if (offset >= 0 && offset + 2 * ROW <= clientHeight) return;
    this.#extent.style.height = `${depth * ROW + clientHeight}px`;
    this.#scrollTo(Math.max(0, depth * ROW - clientHeight / 3));
  }

  /** @param {MouseEvent} event */
  #under({ clientX, clientY }) {
    if (!this.#scene) return null;
    const { span, scrolled } = this.#scene;
    const box = this.#canvas.getBoundingClientRect();
    const offset = scrolled + (this.upward ? box.bottom - clientY : clientY - box.top);
    const at = span.start + ((clientX - box.left) / box.width) * span.width;
    const row = this.#rows[Math.floor(offset / ROW)];
    return row?.find(({ start, width }) => at >= start && at < start + width) ?? null;
  }

  /** @param {Node | null} node */
  #zoom(node) {
    if (node) state.set({ [this.zoomKey]: node.address });
  }

  /** @param {Node | null | undefined} node */
  #move(node) {
    if (!node || !this.#scene) return;
    this.#reveal(node);
    this.#draw();
    const box = this.#canvas.getBoundingClientRect();
    const { left, top } = placer(this.#canvas, this.#scene)(node);
    this.#point(node, box.left + left, box.top + top + ROW / 2);
  }

  /**
   * @param {Node | null} node
   * @param {number} x In the window.
   * @param {number} y
   */
  #point(node, x, y) {
    if (!this.#scene) return;
    this.#pointer = { x, y };
    if (this.#scene.cursor !== node) {
      this.#scene.cursor = node;
      this.#scroller.style.cursor = node ? "pointer" : "";
      this.#draw();
    }
    if (!node) return tooltip.hide();
    const found = findingOf(node);
    const remark = found ? `the function ${found > 0 ? "grew" : "shrank"} beyond noise` : "";
    const total = { heading: "Total", amounts: node.amounts, found, remark };
    // Among callers, a stack that ends at a frame starts there: that is not its own cost.
    const figures =
      node.tree.step > 0 ? [total, { heading: "Self", amounts: node.own, found: 0 }] : [total];
    tooltip.show(describe(node.tree.selection, funcOf(node), figures), x, y);
  }
}
