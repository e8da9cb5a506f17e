// The samples that the pickers leave, summed by stack.

import { Sums } from "#sums";

/** @import { Facet, Profile, Side, Verdict } from "#profile" */
/** @import { Amount } from "#sums" */

/**
 * @typedef {object} Weights
 * @property {Sums} byStack
 * @property {Float64Array} sizes By stack, the sum of absolute values.
 * @property {Amount} total
 * @property {number} magnitude What shares are taken of: gains and losses do not cancel in it.
 * @property {boolean} sampled Whether shares have a margin.
 *
 * @typedef {{after: Amount, before: Amount}} Amounts
 */

export class Selection {
  /**
   * @param {Profile} profile
   * @param {(key: string) => string} picked The value of each picker; empty for all.
   */
  constructor(profile, picked) {
    this.profile = profile;
    const name = picked("event");
    this.eventIndex = name ? profile.events.findIndex((event) => event.name === name) : 0;
    this.event = profile.events[this.eventIndex] ?? { name, unit: "count", exact: false };
    this.comparing = profile.before !== null;
    this.limits = profile.facets
      .filter(({ key }) => picked(key))
      .map((facet) => {
        const choice = this.comparing ? withoutId(picked(facet.key)) : picked(facet.key);
        return {
          facet,
          choice,
          wanted: facet.values.map((value) => value === choice || withoutId(value) === choice),
        };
      });
    const after = (this.after = this.#weigh(profile.after));
    const before = (this.before = this.#weigh(profile.before));
    /** Whether the profile is itself a difference. */
    this.signed = after.magnitude !== after.total.value;
    this.verdicts = profile.verdicts.filter(({ event }) => event === this.eventIndex);
    const [limit] = this.limits;
    this.verdict = this.verdicts.find(
      ({ key, value }) =>
        this.limits.length < 2 &&
        key === (limit?.facet.key ?? "") &&
        value === (limit?.choice ?? ""),
    );
    if (this.comparing && !this.verdict) {
      this.verdict = untested([100 / (before.magnitude || 1), 100 / (after.magnitude || 1)]);
    }

    const scale = (this.verdict && this.verdict.scale[0] / this.verdict.scale[1]) || 1;
    /** How wide each stack is drawn. Both sides count, so that code that is gone still shows. */
    this.widths = after.sizes.map((size, stack) => size + before.sizes[stack] * scale);
    this.stacks = new Uint32Array(this.widths.length)
      .map((_, stack) => stack)
      .filter((stack) => this.widths[stack] + after.byStack.count[stack] > 0);
  }

  /**
   * @param {Side | null} side
   * @returns {Weights}
   */
  #weigh(side) {
    const byStack = new Sums(this.profile.bounds.length - 1);
    const sizes = new Float64Array(byStack.value.length);
    const sum = new Sums(1);
    let magnitude = 0;
    if (side) {
      const { samples } = side;
      const size = samples.size ?? samples.value;
      this.#each(side, null, (i) => {
        byStack.add(samples.stack[i], samples, i);
        sum.add(0, samples, i);
        sizes[samples.stack[i]] += size[i];
        magnitude += size[i];
      });
    }
    const total = sum.at(0);
    const sampled = !this.event.exact && total.count > 0 && total.squares > 0;
    return { byStack, sizes, total, magnitude, sampled };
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
      const size = side.samples.size ?? side.samples.value;
      this.#each(side, facet, (i) => {
        sums[facet.byLabels[side.samples.labels[i]]] += size[i];
        total += size[i];
      });
    }
    const singles = facet.values
      .map((value, i) => ({ value, share: (100 * sums[i]) / total }))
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
 * For a choice that `diff` was not asked about.
 * @param {[number, number]} scale
 * @returns {Verdict}
 */
function untested(scale) {
  const lines = [
    "This choice was not tested for noise, so nothing is coloured. Use one picker at a time, or give the filters to profiler diff.",
  ];
  return {
    event: 0,
    key: "",
    value: "",
    lines,
    scale,
    factors: [1, 1],
    rate: null,
    self: {},
    total: {},
  };
}

/**
 * `nginx (123)` as `nginx`.
 * @param {string} value
 */
function withoutId(value) {
  return value.replace(/ \(\d+\)$/, "");
}
