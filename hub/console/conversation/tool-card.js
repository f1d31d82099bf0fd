// One tool call: what was asked, its live output, and how it ended.

import { el } from "../lib/dom.js";
import { storedThumbnail } from "./pictures.js";
import { argumentsOf, clipped, exact, withoutTerminalCodes } from "./text.js";

/** @import {Call, Picture, ToolStatus} from "../lib/types.js" */

const LIVE_CHARACTERS = 16_000;
const SUBJECT_CHARACTERS = 300;
/** The first of these that a call has is its headline. */
const SUBJECTS = ["command", "pattern", "path", "action"];
/** Calls that only look stay folded, unless they fail or bring a picture. */
const FOLDED = ["read_file", "grep", "glob"];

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

export class ToolCard {
  #status = el("span");
  #decision = el("span", "hint");
  #live = el("div");
  #liveBox = el("div", "code output live", this.#live);
  #output = "";

  /** @param {Call} call */
  constructor({ name, arguments: json }) {
    const given = argumentsOf(json);
    const key = SUBJECTS.find((each) => given.has(each)) ?? "";
    const subject = given.get(key) ?? "";
    const headline = subject.split("\n", 1)[0].slice(0, SUBJECT_CHARACTERS);
    if (headline === subject) given.delete(key);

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
