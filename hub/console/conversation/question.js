// Places the one approval that can be open at a time.

import { el } from "../lib/dom.js";
import { approvalCard } from "./approval-card.js";

/** @import {Approval} from "../lib/types.js" */
/** @import {ToolCard} from "./tool-card.js" */

export class Question {
  /** For a question about no call. It stays under the transcript, however that grows. */
  element = el("div", "entries");
  /** @type {{card: HTMLElement, call: ToolCard | undefined} | undefined} */
  #open;

  /**
   * @param {Approval} approval
   * @param {ToolCard | undefined} call The question stands in for it until it is answered.
   */
  ask(approval, call) {
    this.close(false);
    const card = approvalCard(approval);
    this.#open = { card, call };
    if (call) call.element.replaceWith(card);
    else this.element.append(card);
  }

  /** @param {boolean} isApproved */
  close(isApproved) {
    const { card, call } = this.#open ?? {};
    this.#open = undefined;
    card?.replaceWith(call?.element ?? "");
    if (isApproved) call?.markApproved();
  }

  /** A job's question outlasts the run. */
  endRun() {
    if (this.#open?.call) this.close(false);
  }
}
