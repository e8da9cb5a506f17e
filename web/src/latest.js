// Skipping work whose inputs have not changed.

/**
 * Remembers one result, until one of the inputs differs.
 * @template T
 */
export class Latest {
  /** @type {{inputs: unknown[], result: T, stale: AbortController} | undefined} */
  #last;

  /**
   * @param {unknown[]} inputs
   * @param {(stale: AbortSignal) => T} compute Its signal fires when the result is replaced.
   */
  get(inputs, compute) {
    if (!this.#last || inputs.some((input, i) => input !== this.#last?.inputs[i])) {
      this.#last?.stale.abort();
      const stale = new AbortController();
      this.#last = { inputs, stale, result: compute(stale.signal) };
    }
    return this.#last.result;
  }
}
