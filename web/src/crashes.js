// The list of processes that a signal killed.

import { find, make, part, span } from "#dom";
import { grouped, moment } from "#units";

const button = part("show-crashes");
button.onclick = () => find("crashes", HTMLDialogElement).showModal();

/** @param {import("#api").Crash[]} crashes Latest first. */
export function showCrashes(crashes) {
  button.hidden = crashes.length === 0;
  button.textContent = `▼ ${grouped(crashes.length)} ${crashes.length === 1 ? "crash" : "crashes"}`;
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
  part("crash-list").replaceChildren(...entries);
}
