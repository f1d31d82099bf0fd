// The requests that have not begun, under the transcript, with what can still be done to them.

import { api, pathOf } from "../lib/api.js";
import { button, el, keepRows } from "../lib/dom.js";
import { ask } from "../lib/forms.js";
import { contentOf, Requests } from "./requests.js";

/** @import {Attempt, Input, StoredEvent} from "../lib/types.js" */

const WAITS = { queue: "Queued", steer: "Joins at the next step", interrupt: "Interrupting" };

export class Queue {
  element = el("div", "entries queue");
  logged = new Requests();
  /**
   * What the Hub holds for the worker. Null once it is logged: the answer to a POST may come later.
   * @type {Map<string, {input: Input, previews?: HTMLElement[]} | null>}
   */
  #held = new Map();
  #showRows;
  #session;
  #attempt;

  /**
   * @param {string} session
   * @param {Attempt} attempt
   */
  constructor(session, attempt) {
    this.#session = session;
    this.#attempt = attempt;
    const rowOf = (/** @type {Input} */ request) => this.#rowOf(request);
    this.#showRows = keepRows(this.element, rowOf, ({ text, delivery }) => [text, delivery]);
  }

  /** @param {StoredEvent} event */
  take(event) {
    if (event.type === "input") this.#held.set(event.id, null);
    this.logged.take(event);
  }

  /**
   * @param {Input} input From the Hub's outbox, or just sent by this tab.
   * @param {HTMLElement[]} [previews]
   */
  hold(input, previews) {
    if (!this.#held.has(input.id)) this.#held.set(input.id, { input, previews });
    this.show();
  }

  show() {
    const all = new Requests();
    all.waiting = new Map(this.logged.waiting);
    for (const held of this.#held.values()) if (held) all.add(held.input);
    // A rewind waits in its dialog.
    this.#showRows([...all.waiting.values()].filter(({ kind }) => kind !== "rewind"));
  }

  /** @param {Input} request */
  #rowOf(request) {
    const { id, kind, text } = request;
    const delivery = request.delivery ?? "queue";
    const steer = () => this.#attempt(() => this.#send("PATCH", id, { delivery: "steer" }));
    const footer = el(
      "div",
      "row",
      el("span", "hint", WAITS[delivery]),
      kind === "message" && delivery === "queue" && button("Send now", steer, "quiet steer"),
      kind === "message" && button("Edit", () => this.#askToEdit(id, text ?? ""), "quiet"),
      button("Withdraw", () => this.#attempt(() => this.#send("DELETE", id)), "quiet"),
    );
    return el("div", "request", ...contentOf(request, this.#held.get(id)?.previews), footer);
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
    for (const input of inputs) this.hold(input);
  }
}
