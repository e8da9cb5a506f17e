// The samples that the pickers leave, summed by stack.

import { Sums } from "#sums";

/** @import { Facet, Profile, Side } from "#profile" */
/** @import { Amount } from "#sums" */

/**
 * @typedef {{byStack: Sums, total: Amount}} Weights
 * @typedef {{after: Amount, before: Amount}} Amounts
 */

export class Selection {
  /**
   * @param {Profile} profile
   * @param {(key: string) => string} picked The value of each picker; empty for all.
   */
  constructor(profile, picked) {
    this.profile = profile;
    this.eventIndex = Math.max(
      0,
      profile.events.findIndex(({ name }) => name === picked("event")),
    );
    this.event = profile.events[this.eventIndex] ?? { name: "", unit: "count", exact: false };
    this.comparing = profile.before !== null;
    this.limits = profile.facets
      .filter(({ key }) => picked(key))
      .map((facet) => {
        const choice = this.comparing ? withoutId(picked(facet.key)) : picked(facet.key);
        return {
          facet,
          wanted: facet.values.map((value) => value === choice || withoutId(value) === choice),
        };
      });
    const after = (this.after = this.#weigh(profile.after));
    const before = (this.before = this.#weigh(profile.before));

    const scale = (after.total.value || 1) / (before.total.value || 1);
    /** How wide each stack is drawn. Both sides count, so that code that is gone still shows. */
    this.widths = after.byStack.value.map(
      (value, stack) => value + before.byStack.value[stack] * scale,
    );
    this.stacks = new Uint32Array(this.widths.length)
      .map((_, stack) => stack)
      .filter((stack) => this.widths[stack] > 0);
    const leaves = this.stacks.map((stack) => profile.frames[profile.bounds[stack + 1] - 1]);
    /** How many functions have a cost of their own. */
    this.leaves = new Set(leaves).size;
  }

  /**
   * @param {Side | null} side
   * @returns {Weights}
   */
  #weigh(side) {
    const byStack = new Sums(this.profile.bounds.length - 1);
    const total = new Sums(1);
    if (side) {
      this.#each(side, null, (i) => {
        byStack.add(side.samples.stack[i], side.samples, i);
        total.add(0, side.samples, i);
      });
    }
    return { byStack, total: total.at(0) };
  }

  /**
   * @param {Side} side
   * @param {Facet | null} ignored
   * @param {(sample: number) => void} visit
   */
  #each({ samples }, ignored, visit) {
    const limits = this.limits.filter(({ facet }) => facet !== ignored);
    samples.labels.forEach((labels, i) => {
      if (samples.event[i] !== this.eventIndex) return;
      if (limits.every(({ facet, wanted }) => wanted[facet.byLabels[labels]])) visit(i);
    });
  }

  /**
   * The values that `facet` has under the other pickers, heaviest first. A name that
   * several processes or threads bear is a choice too.
   * @param {Facet} facet
   */
  choices(facet) {
    const sums = new Float64Array(facet.values.length);
    let total = 0;
    for (const side of [this.profile.after, this.profile.before]) {
      if (!side) continue;
      this.#each(side, facet, (i) => {
        sums[facet.byLabels[side.samples.labels[i]]] += side.samples.value[i];
        total += side.samples.value[i];
      });
    }
    const singles = facet.values
      .map((value, i) => ({ value, share: sums[i] / total }))
      .filter(({ value, share }) => value && share > 0);
    const groups = [...Map.groupBy(singles, ({ value }) => withoutId(value))].map(
      ([name, members]) => {
        if (members.length === 1) return members;
        const together = { value: name, share: members.reduce((sum, { share }) => sum + share, 0) };
        return [together, ...members.filter(({ value }) => value !== name)];
      },
    );
    return groups.flat().sort((a, b) => b.share - a.share);
  }

  /**
   * @param {Uint32Array} stacks
   * @returns {Amounts}
   */
  sum(stacks) {
    return { after: this.after.byStack.over(stacks), before: this.before.byStack.over(stacks) };
  }

  /**
   * The stacks that hold a marked function.
   * @param {Uint8Array} marks By function.
   */
  stacksWith(marks) {
    const { frames, bounds } = this.profile;
    return this.stacks.filter((stack) => {
      for (let i = bounds[stack]; i < bounds[stack + 1]; i++) if (marks[frames[i]]) return true;
      return false;
    });
  }
}

/**
 * `nginx (123)` as `nginx`.
 * @param {string} value
 */
function withoutId(value) {
  return value.replace(/ \(\d+\)$/, "");
}
