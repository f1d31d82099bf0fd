// What the transcript tells of making room: a compaction's marker, and the line for trimmings.

import { count } from "../lib/amounts.js";
import { el } from "../lib/dom.js";
import { clipped, exact } from "../text/plain.js";
import { Fold } from "../text/prose.js";
import { checklist } from "./plan.js";
import { subjectOf } from "./tool-card.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Compaction, Shrinking} from "../lib/types.js" */

const TRIGGERS = {
  manual: "You asked for it.",
  threshold: "The context was nearly full.",
  exchange_cap: "The run reached its cap on exchanges.",
  turns: "The conversation reached its set number of turns.",
  overflow: "The provider refused the context as too long.",
};

const STANDINGS = {
  open: "Open",
  done: "Done",
  cancelled: "Cancelled",
  dropped: "Cancelled",
  unfinished: "Not finished",
};

/** @param {Shrinking} shrinking */
function fromTo({ tokens_before, tokens_after }) {
  return `from about ${count(tokens_before)} to ${count(tokens_after)} tokens`;
}

/**
 * Nothing, if there is no content.
 * @param {string} title
 * @param {Child[]} content
 */
function part(title, content) {
  const heading = el("h3", {}, title);
  return content.some(Boolean) && el("section", { ariaLabel: title }, heading, ...content);
}

/** @param {Compaction} compaction */
function keptParts({ kept: { messages, left_out, pins, plan, files }, context }) {
  const said = messages.map(({ text, standing }) =>
    el("div", "said", el("span", "hint", STANDINGS[standing]), clipped("quoted", text)),
  );
  const more = left_out > 0 && el("p", "hint", `${count(left_out)} more left out`);
  const pinned = pins.map(({ text }) => clipped("quoted", text));
  const paths = files.map((path) => el("code", {}, exact(path)));
  const steps = context
    .flatMap((message) => (message.role === "assistant" ? [message] : []))
    .flatMap(({ text, calls }) => [
      text.trim() && clipped("quoted", text),
      ...calls.map((call) => el("code", "truncate", exact(`${call.name} ${subjectOf(call)}`))),
    ]);
  return [
    part("Your messages", [...said, more]),
    part("Pinned", pinned),
    part("Plan", [plan.length > 0 && checklist(plan)]),
    part("Files changed", paths),
    part("Latest steps", steps),
  ];
}

/** Holds the summary as it streams, and then all that the model goes on with. */
export class CompactionMarker extends Fold {
  constructor() {
    super("compaction", "Compacting the conversation…");
  }

  /** @param {Compaction} compaction */
  finish(compaction) {
    this.label.textContent = `Compacted ${fromTo(compaction)}`;
    this.prose.finish(compaction.summary);
    const why = `${TRIGGERS[compaction.trigger]} The model keeps this, and can search the rest.`;
    const summary = part("Summary", [this.prose.element]);
    this.element.append(el("div", "kept", el("p", "hint", why), summary, ...keptParts(compaction)));
  }
}

/** Trimming can come every few steps, so one line counts all of a stretch of work. */
export class Trimmings {
  element = el("p", "aside trimmed");
  #count = 0;

  /** @param {Shrinking} trimmed */
  add(trimmed) {
    this.#count += 1;
    const times =
      this.#count > 1 ? ` ${count(this.#count)} times from here on, most recently` : ",";
    this.element.textContent = `Old tool output trimmed${times} ${fromTo(trimmed)}`;
  }
}
