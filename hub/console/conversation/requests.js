// The user's requests. Each waits in a queue under the transcript until its run starts.

import { el } from "../lib/dom.js";
import { storedThumbnail } from "./pictures.js";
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
   * @param {import("../lib/types.js").Input} input
   * @param {HTMLElement[]} [previews] Of the images in a message that this tab has just sent.
   */
  add({ id, kind, text, images = [] }, previews) {
    if (this.#known.has(id)) return;
    const label = LABELS.get(kind);
    const content = text?.trim() ? clipped("message", text) : label && el("span", "hint", label);
    const thumbnails = previews ?? images.map(storedThumbnail);
    const pictures = thumbnails.length > 0 && el("div", "pictures", ...thumbnails);
    if (!content && !pictures) return;
    const request = el("div", "request", pictures, content, el("span", "hint", "Queued"));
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
