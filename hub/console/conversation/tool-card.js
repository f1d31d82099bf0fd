// One tool call: what was asked, its live output, and how it ended.

import { el } from "../lib/dom.js";
import { storedThumbnail } from "./pictures.js";
import { argumentsOf, clipped, exact, withoutTerminalCodes } from "./text.js";

/** @import {Call, Picture, ToolStatus} from "../lib/types.js" */

const LIVE_CHARACTERS = 16_000;
const SUBJECT_CHARACTERS = 300;
/** The first of these that a call has is its headline. */
const SUBJECTS = ["command", "pattern", "query", "path", "action"];
/** Calls that only look or plan stay folded, unless they fail or bring a picture. */
const FOLDED = ["read_file", "grep", "glob", "plan", "history_search", "history_fetch"];

/**
 * The look of the arguments that hold a file's text.
 * @type {Map<string, string>}
 */
export const CHANGES = new Map([
  ["old", "removed"],
  ["new", "added"],
  ["content", "added"],
]);

const STATUSES = {
  pending: "Pending",
  running: "Running",
  ok: "Done",
  error: "Failed",
  denied: "Denied",
  cancelled: "Cancelled",
  unknown: "Outcome unknown",
};

/**
 * What a call is about.
 * @param {Call} call
 */
export function subjectOf({ name, arguments: json }) {
  const given = argumentsOf(json);
  if (name === "history_fetch" && given.has("event")) return `Event ${given.get("event")}`;
  const steps = name === "plan" && given.has("steps") && JSON.parse(json).steps;
  if (Array.isArray(steps)) return steps.length === 1 ? "1 step" : `${steps.length} steps`;
  return given.get(subjectKey(given)) ?? "";
}

/** @param {Map<string, string>} given */
function subjectKey(given) {
  return SUBJECTS.find((each) => given.has(each)) ?? "";
}

export class ToolCard {
  #status = el("span");
  #decision = el("span", "hint");
  #live = el("div");
  #liveBox = el("div", "code output live", this.#live);
  #output = "";

  /** @param {Call} call */
  constructor(call) {
    const { name } = call;
    const given = argumentsOf(call.arguments);
    const subject = subjectOf(call);
    const headline = subject.split("\n", 1)[0].slice(0, SUBJECT_CHARACTERS);
    if (headline === subject) given.delete(subjectKey(given));

    const summary = el(
      "summary",
      {},
      el("span", "tool-name", name),
      el("code", "subject", exact(headline), headline !== subject && " …"),
      this.#decision,
      this.#status,
    );
    const options = [...given].filter(([each]) => !CHANGES.has(each));
    const listed = options.map(([each, value]) => `${each}: ${value}`).join("\n");
    const changes = [...CHANGES].map(([each, look]) => {
      const text = given.get(each);
      return text && clipped(`code ${look}`, text);
    });
    this.element = el(
      "details",
      { className: "card tool", open: !FOLDED.includes(name) },
      summary,
      listed && clipped("code", listed),
      ...changes,
    );
    this.setStatus("pending");
  }

  /** @param {keyof typeof STATUSES} status */
  setStatus(status) {
    this.#status.className = `status ${status}`;
    this.#status.textContent = STATUSES[status];
  }

  markApproved() {
    this.#decision.textContent = "Approved";
  }

  /**
   * Only the end of the output is kept, so each piece costs the same.
   * @param {string} text
   * @param {boolean} replaces
   */
  write(text, replaces) {
    this.#output = ((replaces ? "" : this.#output) + text).slice(-LIVE_CHARACTERS);
    this.#live.textContent = withoutTerminalCodes(this.#output);
    if (!this.#liveBox.parentNode) this.element.append(this.#liveBox);
  }

  /**
   * @param {ToolStatus} status
   * @param {string} text
   * @param {Picture[]} images
   */
  finish(status, text, images = []) {
    this.setStatus(status);
    this.#liveBox.remove();
    if (text) this.element.append(clipped("code output", withoutTerminalCodes(text)));
    if (images.length > 0)
      this.element.append(el("div", "pictures", ...images.map(storedThumbnail)));
    if (status !== "ok" || images.length > 0) this.element.open = true;
  }
}
