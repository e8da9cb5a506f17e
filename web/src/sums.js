// Sums of samples.

/**
 * @typedef {object} Amount
 * @property {number} value
 * @property {number} count
 * @property {number} squares Of each sample's value: a few heavy ones say less than many light ones.
 *
 * @typedef {Record<keyof Amount, ArrayLike<number>>} Columns
 */

/** A table of amounts. */
export class Sums {
  /** @param {number} length */
  constructor(length) {
    this.value = new Float64Array(length);
    this.count = new Float64Array(length);
    this.squares = new Float64Array(length);
  }

  /**
   * @param {number} row
   * @param {Columns} source
   * @param {number} sourceRow
   */
  add(row, source, sourceRow) {
    this.value[row] += source.value[sourceRow];
    this.count[row] += source.count[sourceRow];
    this.squares[row] += source.squares[sourceRow];
  }

  /**
   * @param {number} row
   * @returns {Amount}
   */
  at(row) {
    return { value: this.value[row], count: this.count[row], squares: this.squares[row] };
  }

  /** @param {Uint32Array} rows */
  over(rows) {
    const sum = new Sums(1);
    for (let i = 0; i < rows.length; i++) sum.add(0, this, rows[i]);
    return sum.at(0);
  }
}
