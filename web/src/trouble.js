// Saying that the daemon is gone or unwell, or that the newest data is old.

import { reason, Silence } from "#api";
import { age, zoned } from "#clock";
import { say } from "#dom";

/** @import { Status } from "#api" */

/** Data is old once this many windows have failed to arrive, and the grace has passed. */
const MISSED_WINDOWS = 2;
const GRACE_MS = 15_000;

/** When the server last answered. */
let heard = 0;

/** @param {Status} status */
export function showHealth({ now_ms, newest, ailment }) {
  heard = now_ms;
  const lines = ailment ? [`The daemon is unwell: ${ailment}.`] : [];
  if (newest && now_ms - newest.until > MISSED_WINDOWS * (newest.until - newest.since) + GRACE_MS) {
    const how = age(now_ms - newest.until);
    lines.push(
      `The newest data is ${how} old: nothing has been stored since ${zoned(newest.until)}.`,
    );
  }
  say("trouble", lines.join("\n"));
}

/** @param {unknown} error Of asking for the status. */
export function showOutage(error) {
  const what =
    error instanceof Silence
      ? "The server does not answer: the daemon may have stopped."
      : `The server has a fault: ${reason(error)}.`;
  const since = heard ? ` The page has had nothing new since ${zoned(heard)}.` : "";
  say("trouble", `${what}${since} It keeps trying.`);
}
