// A call tree that is built only where it is looked at, so its cost follows the screen's size.

import { fingerprint } from "#profile";

/** @import { Amounts, Selection } from "#selection" */

/** The `func` of a root that stands for every stack. */
export const ALL = -1;

export class Node {
  /** @type {Node[] | undefined} */
  #children;
  /** @type {Amounts | undefined} */
  #amounts;
  /** The left edge, in the unit of `width`. */
  start = 0;
  depth = 0;

  /**
   * @param {Tree} tree
   * @param {Node | null} parent
   * @param {number} func
   * @param {Uint32Array} stacks Those that pass through here; a part of the parent's array.
   * @param {number} width
   */
  constructor(tree, parent, func, stacks, width) {
    this.tree = tree;
    this.parent = parent;
    if (parent) this.depth = parent.depth + 1;
    this.func = func;
    this.stacks = stacks;
    this.width = width;
  }

  /** Widest first. */
  get children() {
    return (this.#children ??= this.tree.split(this));
  }

  get amounts() {
    return (this.#amounts ??= this.tree.selection.sum(this.stacks));
  }

  /** The part of `amounts` that was spent in no child. */
  get own() {
    const ends = (/** @type {number} */ stack) => this.tree.funcAt(stack, this.depth + 1) === ALL;
    return this.tree.selection.sum(this.stacks.filter(ends));
  }

  /** A word for the URL, which `Tree.find` turns back into this node. */
  get address() {
    const steps = [];
    for (let node = /** @type {Node} */ (this); node.parent; node = node.parent) {
      steps.push(this.tree.word(node));
    }
    return steps.reverse().join(".");
  }
}

export class Tree {
  /**
   * @param {Selection} selection
   * @param {"callees" | "callers"} toward
   * @param {number} func The root: `ALL`, or a function, taken at its outermost call.
   */
  constructor(selection, toward, func) {
    const { frames, bounds, functions } = selection.profile;
    this.selection = selection;
    this.step = toward === "callees" ? 1 : -1;
    /** Where in `frames` the root is, for each stack. */
    this.origins = new Int32Array(bounds.length);
    const stacks = selection.stacks.filter((stack) => {
      if (func === ALL) {
        this.origins[stack] = this.step > 0 ? bounds[stack] - 1 : bounds[stack + 1];
        return true;
      }
      let at = bounds[stack];
      while (at < bounds[stack + 1] && frames[at] !== func) at++;
      this.origins[stack] = at;
      return at < bounds[stack + 1];
    });
    // Scratch for `split`, by function + 1; all zero between calls.
    this.sizes = new Uint32Array(functions.length + 1);
    this.root = this.#node(null, func, stacks);
  }

  /**
   * @param {Node | null} parent
   * @param {number} func
   * @param {Uint32Array} stacks
   */
  #node(parent, func, stacks) {
    let width = 0;
    for (let i = 0; i < stacks.length; i++) width += this.selection.widths[stacks[i]];
    return new Node(this, parent, func, stacks, width);
  }

  /**
   * `ALL` where the stack has ended.
   * @param {number} stack
   * @param {number} depth
   */
  funcAt(stack, depth) {
    const { frames, bounds } = this.selection.profile;
    const at = this.origins[stack] + depth * this.step;
    return at >= bounds[stack] && at < bounds[stack + 1] ? frames[at] : ALL;
  }

  /**
   * Groups a node's stacks by their next function, with a counting sort.
   * @param {Node} node
   */
  split(node) {
    const { sizes } = this;
    const stacks = node.stacks.slice();
    const keys = new Uint32Array(stacks.length);
    const seen = [];
    for (let i = 0; i < stacks.length; i++) {
      keys[i] = this.funcAt(stacks[i], node.depth + 1) + 1;
      if (sizes[keys[i]]++ === 0) seen.push(keys[i]);
    }
    let end = 0;
    const groups = seen.map((key) => {
      const start = end;
      end += sizes[key];
      sizes[key] = start;
      return { func: key - 1, stacks: node.stacks.subarray(start, end) };
    });
    for (let i = 0; i < stacks.length; i++) node.stacks[sizes[keys[i]]++] = stacks[i];
    for (const key of seen) sizes[key] = 0;

    const { functions } = this.selection.profile;
    const children = groups
      .filter(({ func }) => func !== ALL)
      .map(({ func, stacks }) => this.#node(node, func, stacks))
      .sort(
        (a, b) => b.width - a.width || (functions[a.func].name < functions[b.func].name ? -1 : 1),
      );
    let start = node.start;
    for (const child of children) {
      child.start = start;
      start += child.width;
    }
    return children;
  }

  /** @param {Node} node */
  word(node) {
    return fingerprint(this.selection.profile.functions[node.func]).toString(36);
  }

  /**
   * The frames of marked functions that have no such frame on the way to them, widest first.
   * @param {Uint8Array} marks By function.
   */
  matches(marks) {
    const holds = new Uint8Array(this.origins.length);
    for (const stack of this.root.stacks) {
      let depth = 1;
      while (this.funcAt(stack, depth) !== ALL && !marks[this.funcAt(stack, depth)]) depth++;
      holds[stack] = Number(this.funcAt(stack, depth) !== ALL);
    }
    const found = marks[this.root.func] ? [this.root] : [];
    const open = [this.root];
    for (let node; (node = open.pop());) {
      for (const child of node.children) {
        if (marks[child.func]) found.push(child);
        else if (child.stacks.some((stack) => holds[stack])) open.push(child);
      }
    }
    return found
      .filter(({ width }) => width > 0)
      .sort((a, b) => b.width - a.width || a.start - b.start);
  }

  /** Alike for trees that show the same thing at different times. */
  get subject() {
    return `${this.step} ${this.root.func === ALL ? "" : this.word(this.root)}`;
  }

  /**
   * The node at `address`, or its nearest ancestor that this tree has.
   * @param {string} address
   */
  find(address) {
    let node = this.root;
    for (const word of address ? address.split(".") : []) {
      const child = node.children.find((child) => this.word(child) === word);
      if (!child) break;
      node = child;
    }
    return node;
  }
}
