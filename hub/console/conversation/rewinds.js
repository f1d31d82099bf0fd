// The points that a transcript can go back to, the rewinds so far, and what they have set aside.

import { button, el } from "../lib/dom.js";
import { exceptions } from "../session/file-lists.js";

/** @import {Restore, Rewound} from "../lib/types.js" */

const RESTORED = {
  both: "the files and the conversation",
  files: "the files",
  conversation: "the conversation",
};

export class Rewinds {
  /** @type {Rewound[]} The latest first. */
  #done = [];
  /** @type {Rewound[]} Those of the conversation that still count. */
  #standing = [];
  #session;

  /** @param {string} session */
  constructor(session) {
    this.#session = session;
  }

  /**
   * @param {number} before
   * @param {"message" | "step"} what
   */
  control(before, what) {
    const title = `Rewind to before this ${what}`;
    const open = () => this.#ask({ title, verb: "Rewind", before, restore: "both" });
    return Object.assign(button("Rewind", open, "quiet changes-session"), { title });
  }

  /** @param {number} before */
  messageControls(before) {
    const open = async () =>
      (await import("../session/dialogs.js")).askToFork(this.#session, before);
    const fork = button("Fork", open, "quiet changes-session");
    fork.title = "Start a new session from before this message";
    return [this.control(before, "message"), fork];
  }

  /** @param {Rewound} rewound */
  marker(rewound) {
    const { seq, before, conversation, files } = rewound;
    /** @type {Restore} */
    const restore = conversation ? (files ? "both" : "conversation") : "files";
    const isUndo = this.#done.some((earlier) => earlier.seq === before);
    const said = isUndo
      ? `Undid a rewind of ${RESTORED[restore]}.`
      : `Rewound ${RESTORED[restore]}.${conversation ? " What is marked above is set aside." : ""}`;
    const question = { title: "Undo this rewind", verb: "Undo", before: seq, restore };
    const undo = button("Undo", () => this.#ask(question), "quiet changes-session");
    const marker = el("div", "aside marker", el("span", {}, said), undo);
    return el("div", "stack rewound", marker, ...(files ? exceptions(files) : []));
  }

  /**
   * A rewind that is itself set aside counts no more, which is how one is undone.
   * @param {Rewound} rewound
   */
  add(rewound) {
    this.#done.unshift(rewound);
    this.#standing = [];
    for (const each of this.#done) {
      const from = this.#standing.at(-1)?.before ?? Infinity;
      if (each.conversation && each.seq < from) this.#standing.push(each);
    }
    for (const entry of document.querySelectorAll(".stretch > [data-seq]")) this.mark(entry);
  }

  /** @param {Element} entry */
  mark(entry) {
    const at = Number(entry.getAttribute("data-seq"));
    entry.classList.toggle(
      "set-aside",
      this.#standing.some(({ before, seq }) => before <= at && at < seq),
    );
  }

  /** @param {{title: string, verb: string, before: number, restore: Restore}} question */
  async #ask(question) {
    (await import("../session/rewind-dialog.js")).askToRewind(this.#session, question);
  }
}
