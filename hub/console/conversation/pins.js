// The messages and answers that every compaction keeps, and the controls that choose them.

import { api, pathOf } from "../lib/api.js";
import { button, el } from "../lib/dom.js";

/** @import {Attempt} from "../lib/types.js" */

export class Pins {
  /** @type {Set<number>} */
  #pinned = new Set();
  #session;
  #attempt;

  /**
   * @param {string} session
   * @param {Attempt} attempt
   */
  constructor(session, attempt) {
    this.#session = session;
    this.#attempt = attempt;
  }

  /**
   * @param {number} seq
   * @param {boolean} isPinned
   */
  set(seq, isPinned) {
    if (isPinned) this.#pinned.add(seq);
    else this.#pinned.delete(seq);
    document.querySelector(`[data-pin="${seq}"]`)?.dispatchEvent(new Event("change"));
  }

  /** @param {number[]} pinned All that is pinned now. */
  reset(pinned) {
    for (const seq of [...this.#pinned, ...pinned]) this.set(seq, pinned.includes(seq));
  }

  /**
   * @param {number} seq The event that has the text.
   * @param {boolean} isOffered Otherwise it shows only while that is pinned.
   */
  control(seq, isOffered) {
    const path = pathOf("sessions", this.#session, "pins", `${seq}`);
    const send = () => api(this.#pinned.has(seq) ? "DELETE" : "PUT", path);
    const toggle = button("", () => this.#attempt(send), "quiet");
    const mark = el("span", "pinned", "Pinned");
    const element = el("div", "row pin", mark, toggle);
    const draw = () => {
      const isPinned = this.#pinned.has(seq);
      toggle.textContent = isPinned ? "Unpin" : "Pin";
      toggle.title = isPinned ? "" : "Keep this through every compaction";
      mark.hidden = !isPinned;
      element.hidden = !isPinned && !isOffered;
    };
    element.dataset.pin = `${seq}`;
    element.onchange = draw;
    draw();
    return element;
  }
}
