// The list of processes that crashed.

import { find, make, part, span } from "#dom";
import { grouped, moment } from "#units";

const button = part("show-crashes");
button.onclick = () => find("crashes", HTMLDialogElement).showModal();

/**
 * @param {import("#api").Crash[]} crashes Latest first.
 * @param {number} total More than are listed, if the list was cut.
 */
export function showCrashes(crashes, total) {
  button.hidden = crashes.length === 0;
  button.textContent = `▼ ${grouped(total)} ${total === 1 ? "crash" : "crashes"}`;
  const entries = crashes.map(({ time_ms, host, comm, pid, signal, stack }, i) =>
    make(
      "details",
      { open: i === 0 },
      make(
        "summary",
        {},
        make("b", {}, pid === null ? comm : `${comm} (${pid})`),
        span("more", signal),
        span("muted", [moment(time_ms), host].filter(Boolean).join(" · ")),
      ),
      make("ol", { start: 0 }, ...stack.toReversed().map((name) => make("li", {}, name))),
    ),
  );
  const cut = `The latest ${grouped(crashes.length)} of ${grouped(total)}. Zoom in for earlier ones.`;
  const notes = total > crashes.length ? [make("p", {}, cut)] : [];
  part("crash-list").replaceChildren(...notes, ...entries);
}
