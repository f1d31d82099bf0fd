// The lines that tell of commands which go on after their call.

import { el } from "../lib/dom.js";
import { exact } from "./text.js";

export class Jobs {
  /** @type {Map<number, HTMLElement>} The status of each that runs. */
  #running = new Map();

  get isAnyRunning() {
    return this.#running.size > 0;
  }

  /** @param {{job: number, command: string}} started */
  start({ job, command }) {
    const status = el("span", "status running", "Running");
    this.#running.set(job, status);
    const shown = el("code", "truncate", exact(command));
    return el("p", "aside job", el("span", {}, `Job ${job}`), shown, status);
  }

  /** @param {{job: number, status: string}} ended */
  end({ job, status }) {
    this.#running.get(job)?.replaceWith(el("span", "status", "Ended"));
    this.#running.delete(job);
    return el("p", "aside", `Job ${job} ended: ${status}`);
  }

  /** For a fork, which never hears how they end. */
  forget() {
    for (const status of this.#running.values()) status.remove();
    this.#running.clear();
  }
}
