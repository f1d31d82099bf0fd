// The user's requests. Each waits in a queue under the transcript until its run starts.

import { el } from "../lib/dom.js";
import { clipped } from "./text.js";

const LABELS = new Map([
  ["continue", "Continue the work"],
  ["compact", "You asked to compact"],
]);

export class Requests {
  element = el("div", "entries queue");
  /**
   * Null once its run has started: the answer to a POST may come later than that.
   * @type {Map<string, HTMLElement | null>}
   */
  #known = new Map();

  /**
   * Ignores an id that it has seen, and input that gets no run of its own.
   * @param {{id: string, kind: string, text?: string}} input
   */
  add({ id, kind, text }) {
    const label = LABELS.get(kind);
    const content = text ? clipped("message", text) : label && el("span", "hint", label);
    if (!content || this.#known.has(id)) return;
    const request = el("div", "request", content, el("span", "hint", "Queued"));
    this.#known.set(id, this.element.appendChild(request));
  }

  /**
   * Takes a request out of the queue, for the transcript.
   * @param {string} id
   */
  start(id) {
    const request = this.#known.get(id);
    this.#known.set(id, null);
    request?.lastChild?.remove();
    return request;
  }
}
