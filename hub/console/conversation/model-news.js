// Decides what to say when the model changes, so that each switch is told once.

import { count } from "../lib/amounts.js";

/** @import {ModelName, StoredEvent} from "../lib/types.js" */

/** @param {ModelName | undefined} name */
function labelOf(name) {
  return name && `${name.model} (${name.provider})`;
}

export class ModelNews {
  /** @type {ModelName | undefined} */
  #inUse;
  /** @type {ModelName | undefined} The user's choice, until it is in use. */
  #chosen;
  /** The provider that this run's transcript has shown a fallback to, until it is in use. */
  #fallback = "";

  /** As far as the log tells. */
  get current() {
    return this.#chosen ?? this.#inUse;
  }

  /**
   * Returns what to say of it, if anything.
   * @param {StoredEvent} event
   */
  take(event) {
    if (event.type === "model_chosen") return this.#choose(event);
    if (event.type === "model_in_use") return this.#use(event);
    if (event.type === "fallback") this.#fallback = event.to;
    if (event.type === "run_started") this.#fallback = "";
  }

  /** @param {ModelName} name */
  #choose(name) {
    this.#chosen = labelOf(name) === labelOf(this.#inUse) ? undefined : name;
    return `Switched to ${labelOf(name)}, from the next run on`;
  }

  /**
   * Returns "" if this is no news.
   * @param {ModelName & {learned_window?: number}} name
   */
  #use(name) {
    const label = labelOf(name);
    if (name.learned_window) {
      return `The window of ${label} turned out smaller: about ${count(name.learned_window)} tokens`;
    }
    const isChosen = label === labelOf(this.#chosen);
    const isChange = this.#inUse && label !== labelOf(this.#inUse);
    const isTold = isChosen || name.provider === this.#fallback;
    if (isChosen) this.#chosen = undefined;
    this.#inUse = name;
    this.#fallback = "";
    return isChange && !isTold ? `Now using ${label}` : "";
  }
}
