// Reading the page. This runs in the browser, so it can use nothing from outside itself.

/** @returns {import("./terminal.js").Figures & {amounts: string[]}} */
export function readFigures() {
  const more = /** @type {HTMLElement} */ (document.getElementById("table-more"));
  while (!more.hidden) more.click();
  const list = (/** @type {string[]} */ ...selectors) =>
    [...document.querySelectorAll("#table-body tr")]
      .filter((row) => row.querySelector(selectors[0]))
      .map((row) =>
        [
          ...selectors.map((selector) => row.querySelector(selector)?.textContent),
          row.querySelector(".function")?.ariaLabel?.trim(),
        ].join(" | "),
      )
      .sort();
  const figures = [...document.querySelectorAll("#figures div")].filter(
    ({ lastChild }) => !["duration", "CPUs busy"].includes(lastChild?.textContent ?? ""),
  );
  const [samples, total] = figures.map(({ firstChild }) => firstChild?.textContent ?? "");
  return {
    samples,
    total: total ?? samples,
    rows: list(".self .bar", ".margin", ".total"),
    amounts: list(".in-self", ".in-all"),
  };
}

/** A comparison's sentences, and its rows as `diff` prints them. */
export function readChanges() {
  const more = /** @type {HTMLElement} */ (document.getElementById("table-more"));
  while (!more.hidden) more.click();
  const rows = [...document.querySelectorAll("#table-body tr")].flatMap((row) => {
    const cell = (/** @type {string} */ key) => row.querySelector(`.${key}`)?.textContent ?? "";
    if (["was", "is"].every((key) => /^0( |\/|$)/.test(cell(key)))) return [];
    const points = cell("change").replace(/^(?=\d)/, "+");
    const mark = row.querySelector(".change :is(.more, .less)") ? " *" : "";
    const name = row.querySelector(".function")?.ariaLabel?.trim();
    const amounts = ["was", "is", "difference"].map(cell);
    return [cell("before"), cell("after"), points + mark, ...amounts, name].join(" | ");
  });
  const verdict = [...document.querySelectorAll("#verdict li")].map((it) => it.textContent ?? "");
  return { rows: rows.sort(), verdict };
}
