// How full the model's window is, how much came from the provider's cache, and what it all cost.

import { cost, count, roughly, tokensOf } from "../lib/amounts.js";
import { el, fill } from "../lib/dom.js";

/** @import {Session, StoredEvent} from "../lib/types.js" */

export class Meter {
  element = el("div", { className: "meter hint", role: "group", ariaLabel: "Context and cost" });
  #used = 0;
  #window = 0;

  /** @param {StoredEvent} event */
  take(event) {
    if (event.type === "model_in_use")
      this.#window = event.learned_window ?? event.context_window ?? 0;
    else if (event.type === "reply" && event.usage)
      this.#used = event.usage.input + event.usage.output;
    else if (event.type === "compacted" || event.type === "trimmed")
      this.#used = event.tokens_after;
    else if (event.type === "rewound" && event.conversation) this.#used = 0;
  }

  /** @param {Session} session */
  show({ usage, cost_usd }) {
    const [value, max] = [this.#used, this.#window];
    const of = max > 0 ? ` of ${roughly(max)}` : "";
    const title = `${count(value)} tokens are in the model’s context`;
    const gauge =
      max > 0 && el("meter", { max, value, high: 0.8 * max, ariaLabel: "Context used" });
    const hits = `${Math.floor((100 * usage.cached) / usage.input)}% cached`;
    fill(this.element, [
      value > 0 &&
        el("span", { className: "row", title }, gauge, `${roughly(value)}${of || " tokens"}`),
      usage.input > 0 && el("span", { title: "Of all the session’s input" }, hits),
      usage.input + usage.output > 0 &&
        el("span", { className: "cost", title: tokensOf(usage) }, cost(cost_usd)),
    ]);
  }
}
