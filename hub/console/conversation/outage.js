// A run of failed model calls as one entry: the latest on top, and all of them folded under it.

import { count, duration } from "../lib/amounts.js";
import { el, fill, setText } from "../lib/dom.js";

/** @import {Fallback, Retry} from "../lib/types.js" */

export class Outage {
  #latest = el("span", "latest");
  #earlier = el("span", "earlier");
  #history = el("ol");
  element = el(
    "details",
    "aside outage",
    // A screen reader would otherwise read out each second.
    el("summary", { ariaLive: "off" }, this.#latest, this.#earlier),
    this.#history,
  );
  #countdown = el("span", { role: "timer" });
  #timer = 0;
  #length = 0;
  /** The provider that was last fallen back to. */
  #provider = "";
  #signal;

  /** @param {AbortSignal} signal Stops the countdown. */
  constructor(signal) {
    this.#signal = signal;
  }

  /** @param {Retry & {time: string}} retry */
  retry({ time, attempt, delay_ms, error }) {
    // The attempt is 0 where the failure is not held against the provider.
    const words = ["Retry", attempt, this.#provider && `with ${this.#provider}`];
    const what = words.filter(Boolean).join(" ");
    const wait = delay_ms > 0 ? `, after ${duration(delay_ms)}` : "";
    this.#add(time, what, wait, error.message);
    // The worker's clock may be ahead of this one.
    this.#countDownTo(Math.min(Date.parse(time), Date.now()) + delay_ms);
  }

  /** @param {Fallback & {time: string}} fallback */
  fallBack({ time, from, to, error }) {
    this.#provider = to;
    this.#add(time, `Fell back from ${from} to ${to}`, "", error.message);
  }

  endWait() {
    clearTimeout(this.#timer);
    setText(this.#countdown, "");
  }

  /**
   * @param {string} time
   * @param {string} what
   * @param {string} wait
   * @param {string} why
   */
  #add(time, what, wait, why) {
    this.endWait();
    fill(this.#latest, [what, this.#countdown, `: ${why}`]);
    setText(this.#earlier, this.#length > 0 ? `${count(this.#length)} earlier` : "");
    this.#length += 1;
    const clock = el("time", { dateTime: time }, new Date(time).toLocaleTimeString());
    this.#history.append(el("li", {}, clock, ` ${what}${wait}: ${why}`));
  }

  /** @param {number} end */
  #countDownTo(end) {
    const left = end - Date.now();
    if (!(left > 0) || this.#signal.aborted) return this.endWait();
    setText(this.#countdown, ` in ${duration(left)}`);
    this.#timer = setTimeout(() => this.#countDownTo(end), left % 1000 || 1000);
  }
}
