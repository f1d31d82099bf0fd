// The user's requests. Each waits in a queue under the transcript until it begins.

import { api, pathOf } from "../lib/api.js";
import { button, el, fill } from "../lib/dom.js";
import { ask } from "../lib/forms.js";
import { storedThumbnail } from "./pictures.js";
import { clipped } from "./text.js";

/** @import {Attempt, Input} from "../lib/types.js" */
/** @import {Pins} from "./pins.js" */

const LABELS = new Map([
  ["continue", "Continue the work"],
  ["compact", "You asked to compact"],
  ["wake", "The agent goes on because a job ended"],
]);

const WAITS = { queue: "Queued", steer: "Joins at the next step", interrupt: "Interrupting" };

/**
 * @param {Input} request
 * @param {Input} change
 * @returns {Input} Its `seq` is that of the event with its text.
 */
function edited(request, { text, delivery, seq }) {
  const said = typeof text === "string" && { text, seq };
  return { ...request, ...said, delivery: delivery ?? request.delivery };
}

/** @param {Input} request */
function contentOf({ kind, text, focus }) {
  if (kind === "message") return text?.trim() && clipped("message", text);
  return el("span", "hint", LABELS.get(kind), focus && `, with this focus: ${focus}`);
}

export class Requests {
  element = el("div", "entries queue");
  /**
   * As the log has them, or as they were sent. Null once one has left the queue: the answer to a
   * POST may come later than that.
   * @type {Map<string, {input: Input, element: HTMLElement, pictures: HTMLElement} | null>}
   */
  #known = new Map();
  /**
   * Edits and withdrawals that the Hub holds for the worker. Null once they are logged.
   * @type {Map<string, Input | null>}
   */
  #changes = new Map();
  #session;
  #attempt;
  #pins;

  /**
   * @param {string} session
   * @param {Attempt} attempt
   * @param {Pins} pins
   */
  constructor(session, attempt, pins) {
    this.#session = session;
    this.#attempt = attempt;
    this.#pins = pins;
  }

  /**
   * Takes input from the log, from the Hub's outbox or from this tab, in any order. Only the log's
   * has a `seq`.
   * @param {Input} input
   * @param {HTMLElement[]} [previews] Of the images in a message that this tab has just sent.
   */
  add(input, previews) {
    const { id, kind, seq, images = [] } = input;
    if (kind === "edit" || kind === "withdraw") return this.#change(input);
    if (kind !== "message" && kind !== "rewind" && !LABELS.has(kind)) return;
    const known = this.#known.get(id);
    if (known && seq) {
      known.input = input;
    } else if (known === undefined) {
      const pictures = el("div", "pictures", ...(previews ?? images.map(storedThumbnail)));
      const element = el("div", "request");
      // A rewind waits in its dialog.
      if (kind !== "rewind") this.element.append(element);
      this.#known.set(id, { input, element, pictures });
    }
    this.#showWaiting(id);
  }

  /** @param {string} id Of a request that has not begun. */
  find(id) {
    return this.#known.get(id)?.input;
  }

  /** Empties the queue of all that the log has put in it. */
  dropLogged() {
    for (const [id, known] of this.#known) if (known?.input.seq) this.#drop(id);
  }

  /** @param {string} id */
  #drop(id) {
    this.#known.get(id)?.element.remove();
    this.#known.set(id, null);
  }

  /**
   * Takes a request out of the queue, for the transcript. A change that is not logged by now came
   * too late.
   * @param {string} id
   * @param {HTMLElement[]} controls For a message.
   * @param {string} [remark]
   */
  start(id, controls, remark) {
    const known = this.#known.get(id);
    this.#known.set(id, null);
    if (!known || known.input.kind === "rewind") return "";
    const { input, element, pictures } = known;
    const pin = input.seq && input.text?.trim() ? this.#pins.control(input.seq, true) : "";
    const hint = remark && el("span", "hint", remark);
    const footer = input.kind === "message" && el("div", "row", hint, pin, ...controls);
    fill(element, [pictures, contentOf(input), footer]);
    element.hidden = false;
    return element;
  }

  /** @param {Input} change */
  #change(change) {
    const { id, kind, seq, request = "" } = change;
    const known = this.#known.get(request);
    if (seq || !this.#changes.has(id)) this.#changes.set(id, seq ? null : change);
    if (known && seq && kind === "edit") known.input = edited(known.input, change);
    if (seq && kind === "withdraw") this.#drop(request);
    this.#showWaiting(request);
  }

  /** @param {string} id */
  #showWaiting(id) {
    const known = this.#known.get(id);
    if (!known) return;
    let { input } = known;
    for (const change of this.#changes.values()) {
      if (change?.request !== id) continue;
      if (change.kind === "withdraw") known.element.hidden = true;
      else input = edited(input, change);
    }
    const { kind, text } = input;
    const delivery = input.delivery ?? "queue";
    const steer = () => this.#attempt(() => this.#send("PATCH", id, { delivery: "steer" }));
    const footer = el(
      "div",
      "row",
      el("span", "hint", WAITS[delivery]),
      kind === "message" && delivery === "queue" && button("Send now", steer, "quiet steer"),
      kind === "message" && button("Edit", () => this.#askToEdit(id, text ?? ""), "quiet"),
      button("Withdraw", () => this.#attempt(() => this.#send("DELETE", id)), "quiet"),
    );
    fill(known.element, [known.pictures, contentOf(input), footer]);
  }

  /**
   * @param {string} id
   * @param {string} text
   */
  #askToEdit(id, text) {
    const box = el("textarea", { rows: 6, ariaLabel: "Queued message", value: text });
    const action = () => this.#send("PATCH", id, { text: box.value });
    ask({ title: "Edit the queued message", body: [box], verb: "Save", action });
  }

  /**
   * A stopped worker logs nothing, so the change is read back from the outbox.
   * @param {"PATCH" | "DELETE"} method
   * @param {string} id
   * @param {object} [body]
   */
  async #send(method, id, body) {
    await api(method, pathOf("sessions", this.#session, "queue", id), body);
    const { inputs } = await api("GET", pathOf("sessions", this.#session, "outbox"));
    for (const input of inputs) this.add(input);
  }
}
