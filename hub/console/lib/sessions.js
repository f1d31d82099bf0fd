// The live list of sessions, from one stream that the sidebar and the pages share.

import { el } from "./dom.js";
import { follow } from "./stream.js";

/** @import {Session} from "./types.js" */

const STATUSES = {
  starting: "Starting",
  unreachable: "Unreachable",
  running: "Running",
  waiting: "Needs approval",
  idle: "Idle",
  stopping: "Stopping",
  stopped: "Stopped",
  failed: "Failed",
};

export const APPROVAL_MODES = { ask: "Ask me", approve: "Approve all", deny: "Deny all" };

/** @type {Session[] | undefined} */
let sessions;
const changes = new EventTarget();

export function followSessions() {
  follow({
    path: () => "sessions",
    /** @param {{sessions: Session[]}} message */
    onMessage(message) {
      sessions = message.sessions;
      changes.dispatchEvent(new Event("change"));
    },
  });
}

/**
 * Calls `listener` with the list as soon as there is one, and at each change.
 * @param {(sessions: Session[]) => void} listener
 * @param {AbortSignal} [signal]
 */
export function watchSessions(listener, signal) {
  const tell = () => sessions && listener(sessions);
  changes.addEventListener("change", tell, { signal });
  tell();
}

/** @param {Session} session */
export function titleOf(session) {
  return session.title ?? "Untitled session";
}

/** @param {Session} session */
export function statusOf({ status, retry }) {
  if (retry)
    return el("span", { className: "status retrying", title: retry.error.message }, "Retrying");
  return el("span", `status ${status}`, STATUSES[status]);
}
