// The commands that go on after their call, and the lines that tell of them.

import { el } from "../lib/dom.js";
import { exact } from "../text/plain.js";

const ended = () => el("span", "status", "Ended");

export class Jobs {
  /** @type {Map<number, HTMLElement>} The status of each that runs. */
  #running = new Map();

  get isAnyRunning() {
    return this.#running.size > 0;
  }

  /** @param {number} job */
  start(job) {
    this.#running.set(job, el("span", "status running", "Running"));
  }

  /** @param {number} job */
  end(job) {
    this.#running.get(job)?.replaceWith(ended());
    this.#running.delete(job);
  }

  endAll() {
    for (const job of this.#running.keys()) this.end(job);
  }

  /** @param {{job: number, command: string}} started */
  line({ job, command }) {
    const shown = el("code", "truncate", exact(command));
    return el(
      "p",
      "aside job",
      el("span", {}, `Job ${job}`),
      shown,
      this.#running.get(job) ?? ended(),
    );
  }
}
