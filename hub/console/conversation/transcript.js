// Turns a session's events into entries. It only appends or touches the entry that an event is
// about, and never measures the page.

import { cost, tokensOf } from "../lib/amounts.js";
import { control, pathOf } from "../lib/api.js";
import { button, el, link, notice } from "../lib/dom.js";
import { budgetCard } from "./budget-card.js";
import { changesFold } from "./changes.js";
import { CompactionMarker, Trimmings } from "./compaction.js";
import { Jobs } from "./jobs.js";
import { ModelNews } from "./model-news.js";
import { Outage } from "./outage.js";
import { Pins } from "./pins.js";
import { Plan } from "./plan.js";
import { Fold, Prose } from "./prose.js";
import { Question } from "./question.js";
import { Requests } from "./requests.js";
import { Rewinds } from "./rewinds.js";
import { gateLine, sandboxNotice } from "./safety.js";
import { ToolCard } from "./tool-card.js";

/** @import {Attempt, BudgetReached, Changes, Compaction, Delta, Input} from "../lib/types.js" */
/** @import {Reply, Rewound, RunEnd, Shrinking, StoredEvent} from "../lib/types.js" */

const OUTCOMES = new Map([
  ["cancelled", "Cancelled"],
  ["interrupted", "Interrupted"],
  ["limit", "Limit reached"],
]);

/** `fill_turns` takes nothing from the model, so it is not told. */
const AMENDMENTS = new Map([
  ["drop_reasoning", "The provider refused the earlier reasoning, so it is no longer sent."],
  [
    "withhold_new_images",
    "The provider refused the latest images, so the model does not see them.",
  ],
  ["withhold_images", "The provider refused the images so far, so the model does not see them."],
]);

const REBUILT = "Rebuilt from the Hub’s copy. Recent work may be missing.";

/** A model's reply, while it streams and afterwards. */
class ReplyEntry {
  #reasoning = new Fold("reasoning", "Reasoning");
  #text = new Prose();
  element = el("div", "reply", this.#text.element);

  /**
   * @param {"text" | "reasoning"} stream
   * @param {string} text
   * @param {boolean} replaces
   */
  write(stream, text, replaces) {
    const { element, prose } = this.#reasoning;
    if (stream === "reasoning" && text && !element.parentNode) this.element.prepend(element);
    (stream === "text" ? this.#text : prose).write(text, replaces);
  }
}

export class Transcript {
  requests;
  plan = new Plan();
  models = new ModelNews();
  jobs = new Jobs();
  question = new Question();
  element = el("div", { className: "entries", role: "log", ariaLabel: "Conversation" });
  /** The last event shown. */
  seq = 0;
  /** The last error that the transcript shows. */
  failure = "";
  /** @type {Input | undefined} The request that is being worked on. */
  running;

  /** @type {Map<string, ToolCard>} The latest reply's, since a call's id can come again. */
  #calls = new Map();
  /** @type {{seq: number, foot: HTMLElement} | undefined} The latest step that made calls. */
  #step;
  /** @type {ReplyEntry | undefined} */
  #draft;
  /** @type {CompactionMarker | undefined} */
  #compaction;
  /** @type {Trimmings | undefined} Since the run began, or since its last compaction. */
  #trimmings;
  /** @type {Outage | undefined} Until a model call succeeds or the run ends. */
  #outage;
  /** @type {BudgetReached | undefined} In this run. */
  #reached;
  /** @type {HTMLElement | undefined} */
  #budgetCard;
  #hasReply = false;
  #continue;
  #pins;
  #rewinds;
  #session;
  #signal;

  /**
   * @param {string} session
   * @param {Attempt} attempt
   * @param {AbortSignal} signal
   */
  constructor(session, attempt, signal) {
    this.#session = session;
    this.#signal = signal;
    this.#continue = button("Continue", () => attempt(() => control(session, "continue")));
    this.#pins = new Pins(session, attempt);
    this.#rewinds = new Rewinds(session, this.element);
    this.requests = new Requests(session, attempt, this.#pins);
  }

  /** @param {StoredEvent | Delta} message */
  take(message) {
    if (message.type === "delta") {
      this.#stream(message);
    } else if (message.seq > this.seq) {
      this.seq = message.seq;
      this.#show(message);
    }
  }

  /** @param {Delta} delta */
  #stream(delta) {
    const { text, start } = delta;
    if (text && delta.stream !== "output") this.#outage?.endWait();
    if (delta.stream === "output") this.#calls.get(delta.call)?.write(text, start);
    else if (delta.stream === "summary") this.#compaction?.prose.write(text, start);
    else if (!this.#compaction) this.#openDraft().write(delta.stream, text, start);
  }

  /** @param {StoredEvent} event */
  #show(event) {
    switch (event.type) {
      case "input":
        if (event.kind === "unpin" && event.message) return this.#pins.set(event.message, false);
        return this.requests.add(event);
      case "pinned":
        return this.#pins.set(event.message, true);
      case "steered":
        return this.#startRequest(event, "Joined the run");
      case "run_started":
        return this.#startRun(event);
      case "reply":
        return this.#reply(event);
      case "retry":
        return this.#failCall().retry(event);
      case "fallback":
        this.models.fallback = event.to;
        return this.#failCall().fallBack(event);
      case "notice":
        return this.running?.preview || this.element.append(notice("info", event.text));
      case "model_chosen":
        return this.#remark("marker", this.models.choose(event));
      case "model_in_use":
        return this.#remark("marker", this.models.use(event));
      case "amended":
        return this.#remark("amendment", AMENDMENTS.get(event.amendment));
      case "image_described":
        return this.#describeImage(event.text);
      case "charged":
        if (event.purpose === "summary") this.#compaction?.prose.write("", true);
        return;
      case "budget_reached":
        this.#reached = event;
        return;
      case "approval_requested":
        return this.question.ask(event, this.#calls.get(event.call ?? ""));
      case "approval_resolved":
        return this.question.close(event.decision !== "deny");
      case "sandbox":
        return this.element.append(sandboxNotice(event));
      case "judged":
      case "sensitive_read":
      case "outbound":
        return this.#addToStep(gateLine(event));
      case "snapshot":
        return this.#showChanges(event);
      case "rewound":
        return this.#rewind(event);
      case "forked":
        return this.#fork(event.from);
      case "tool_started":
        return this.#calls.get(event.call)?.setStatus("running");
      case "tool_result":
        return this.#calls.get(event.call)?.finish(event.status, event.text, event.images);
      case "job_started":
        return this.#addToStep(this.jobs.start(event));
      case "job_ended":
        return this.element.append(this.jobs.end(event));
      case "plan_changed":
        return this.plan.show(event.steps);
      case "trimmed":
        return this.#trim(event);
      case "compaction_started":
        return this.#startCompaction();
      case "compacted":
        return this.#endCompaction(event);
      case "rebuilt":
        return this.#remark("marker", REBUILT);
      case "run_finished":
        return this.#endRun(event);
    }
  }

  /**
   * @param {string} look
   * @param {string | undefined} text
   */
  #remark(look, text) {
    if (text) this.element.append(el("p", `aside ${look}`, text));
  }

  /**
   * Keeps a step's foot under all that happens in it.
   * @param {HTMLElement} entry
   */
  #addToStep(entry) {
    const foot = this.#step?.foot;
    if (foot === this.element.lastElementChild) foot.before(entry);
    else this.element.append(entry);
  }

  /** @param {Changes & {step: number}} snapshot */
  #showChanges(snapshot) {
    const place = snapshot.step === this.#step?.seq ? this.#step.foot : this.element;
    place.append(changesFold(snapshot));
  }

  /** @param {Rewound} rewound */
  #rewind(rewound) {
    this.#rewinds.add(rewound);
    if (!rewound.conversation) return;
    const { plan, pins } = rewound.conversation.kept;
    this.plan.show(plan);
    this.#pins.reset(pins.map(({ message }) => message));
    this.#dropOffers();
  }

  /**
   * The run, the queue and the jobs stay with the origin.
   * @param {string} from
   */
  #fork(from) {
    this.running = undefined;
    this.requests.dropLogged();
    this.question.close(false);
    this.#endOutage();
    this.#dropOffers();
    this.jobs.forget();
    const origin = link(`#/${pathOf("sessions", from)}`, "", "the original session");
    this.element.append(el("p", "aside marker", el("span", {}, "Forked from ", origin)));
  }

  #openDraft() {
    if (!this.#draft) {
      this.#draft = new ReplyEntry();
      this.element.append(this.#draft.element);
    }
    return this.#draft;
  }

  #dropDraft() {
    this.#draft?.element.remove();
    this.#draft = undefined;
  }

  #dropOffers() {
    this.#continue.remove();
    this.#budgetCard?.remove();
  }

  /**
   * @param {{seq: number, input: string}} start
   * @param {string} [remark]
   */
  #startRequest({ seq, input }, remark) {
    const entry = this.requests.start(input, this.#rewinds.messageControls(seq), remark);
    this.element.append(this.#rewinds.anchor(seq), entry);
  }

  /** @param {{seq: number, input: string}} start */
  #startRun(start) {
    this.running = this.requests.find(start.input);
    this.#startRequest(start);
    if (this.running?.kind === "rewind") return;
    this.#dropOffers();
    this.#reached = undefined;
    this.#trimmings = undefined;
    this.models.fallback = "";
    this.#hasReply = false;
  }

  /** @param {Reply & {seq: number}} reply */
  #reply({ seq, text, reasoning, calls }) {
    this.element.insertBefore(this.#rewinds.anchor(seq), this.#draft?.element ?? null);
    if (text.trim() || reasoning.trim()) {
      this.#openDraft().write("reasoning", reasoning, true);
      this.#openDraft().write("text", text, true);
      if (text.trim()) this.#openDraft().element.append(this.#pins.control(seq, !calls.length));
      this.#draft = undefined;
    }
    this.#dropDraft();
    this.#endOutage();
    this.#hasReply = true;
    this.#calls = new Map(calls.map((call) => [call.id, new ToolCard(call)]));
    for (const card of this.#calls.values()) this.element.append(card.element);
    if (calls.length === 0) return;
    const foot = this.element.appendChild(el("div", "step", this.#rewinds.control(seq, "step")));
    this.#step = { seq, foot };
  }

  /** Voids what the call has streamed, and returns the entry that is to tell of it. */
  #failCall() {
    this.#dropDraft();
    this.#compaction?.prose.write("", true);
    if (!this.#outage) {
      this.#outage = new Outage(this.#signal);
      this.element.append(this.#outage.element);
    }
    return this.#outage;
  }

  #endOutage() {
    this.#outage?.endWait();
    this.#outage = undefined;
  }

  /** @param {string} text */
  #describeImage(text) {
    this.#endOutage();
    const { element, prose } = new Fold("description", "What the model was told of an image");
    prose.write(text, true);
    this.element.append(element);
  }

  /** @param {Shrinking} trimmed */
  #trim(trimmed) {
    if (!this.#trimmings) {
      this.#trimmings = new Trimmings();
      this.element.append(this.#trimmings.element);
    }
    this.#trimmings.add(trimmed);
  }

  #startCompaction() {
    this.#endOutage();
    this.#dropDraft();
    this.#compaction?.element.remove();
    this.#compaction = new CompactionMarker();
    this.element.append(this.#compaction.element);
    return this.#compaction;
  }

  /** @param {Compaction} compaction */
  #endCompaction(compaction) {
    (this.#compaction ?? this.#startCompaction()).finish(compaction);
    this.#trimmings = undefined;
    this.#endOutage();
    this.#compaction = undefined;
  }

  /** @param {RunEnd} end */
  #endRun({ outcome, text, usage, cost_usd, error }) {
    const request = this.running;
    this.running = undefined;
    if (request?.kind === "rewind") {
      // Its dialog shows a preview, and `rewound` tells of a success.
      if (error && !request.preview) this.element.append(notice("error", error.message));
      return;
    }
    this.#endOutage();
    this.#dropDraft();
    this.question.endRun();
    this.#compaction?.element.remove();
    this.#compaction = undefined;
    // Otherwise `text` repeats the last reply.
    if (text && !this.#hasReply) this.element.append(el("p", "aside", text));
    if (error) {
      this.failure = error.message;
      this.element.append(notice("error", el("span", {}, error.message), this.#continue));
    }
    if (error?.kind === "budget" && this.#reached) {
      this.#budgetCard = this.element.appendChild(budgetCard(this.#session, this.#reached));
    }
    const spent = usage.input + usage.output > 0 ? [tokensOf(usage), cost(cost_usd)] : [];
    this.#remark("run-end", [OUTCOMES.get(outcome), ...spent].filter(Boolean).join(" · "));
  }
}
