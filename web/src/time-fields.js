// The two fields of a range. The server reads what is typed, by the rules of `--since` and `--until`.

import { ask, reason } from "#api";
import { moment, wholeSecond, zone } from "#clock";
import { find, part, say } from "#dom";
import { word } from "#ranges";
import * as state from "#state";

/** @import { Range } from "#api" */

const ENDS = /** @type {const} */ (["since", "until"]);

export class TimeFields {
  /** @type {Range} */
  #range = { since: 0, until: 0 };
  /** The URL's word for the range when the fields were filled. */
  #word = "";
  /** Whether they hold text that has not been taken yet. */
  #typed = false;
  #key;
  #fields;

  /** @param {"range" | "baseline"} key */
  constructor(key) {
    this.#key = key;
    this.#fields = ENDS.map((end) => find(`${key}-${end}`, HTMLInputElement));
    const pair = part(key);
    pair.oninput = () => {
      this.#typed = true;
      this.#complain("");
    };
    pair.onkeydown = ({ key }) => {
      if (key === "Enter") this.#submit();
      if (key === "Escape") this.#fill();
    };
    // Not on the way from one field to the other: `23:50` and `00:10` only make sense together.
    pair.addEventListener("focusout", ({ relatedTarget }) => {
      if (!this.#fields.some((field) => field === relatedTarget)) this.#submit();
    });
  }

  /** Whether the reader is in the middle of typing. */
  get busy() {
    return this.#typed && part(this.#key).contains(document.activeElement);
  }

  /** @param {Range} range */
  show(range) {
    const isSame = word(range) === word(this.#range) && state.get(this.#key) === this.#word;
    [this.#range, this.#word] = [range, state.get(this.#key)];
    if (!isSame) this.#fill();
  }

  #fill() {
    const ends = ENDS.map((end) => this.#range[end]);
    this.#fields.forEach((field, i) => {
      field.value = moment(ends[i]);
      field.style.width = `${field.value.length + 0.5}ch`;
    });
    say(`${this.#key}-zone`, [...new Set(ends.map(zone))].join(" – "));
    if (this.#typed) this.#complain("");
    this.#typed = false;
  }

  async #submit() {
    if (!this.#typed) return;
    // A time that was left alone stays the moment that it was, even in a repeated hour.
    const [since, until] = ENDS.map((end, i) => {
      const text = this.#fields[i].value.trim();
      return text === moment(this.#range[end]) ? new Date(this.#range[end]).toISOString() : text;
    });
    try {
      const answer = await ask("page-range", {
        since,
        until,
        zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
        offset: String(-60 * new Date().getTimezoneOffset()),
      });
      const range = {
        since: since.includes(".") ? answer.since : wholeSecond(answer.since),
        until: until.includes(".") ? answer.until : wholeSecond(answer.until, Math.ceil),
      };
      // The new times appear with their figures.
      this.#fill();
      state.set({ [this.#key]: word(range) });
    } catch (error) {
      this.#complain(`Not applied: ${reason(error)}`);
    }
  }

  /** @param {string} message */
  #complain(message) {
    say("time-error", message);
    this.#fields.forEach((field, i) =>
      field.setCustomValidity(field.value === moment(this.#range[ENDS[i]]) ? "" : message),
    );
  }
}
