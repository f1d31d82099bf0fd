// The points that a transcript can go back to, the rewinds so far, and what they have set aside.

import { button, el } from "../lib/dom.js";
import { exceptions } from "./changes.js";
import { askToFork } from "./dialogs.js";
import { askToRewind } from "./rewind-dialog.js";

/** @import {Restore, Rewound} from "../lib/types.js" */

const RESTORED = {
  both: "the files and the conversation",
  files: "the files",
  conversation: "the conversation",
};

export class Rewinds {
  /** @type {WeakMap<Node, number>} The event that the entries after each anchor begin with. */
  #anchors = new WeakMap();
  /** @type {Rewound[]} The latest first. */
  #done = [];
  #session;
  #entries;

  /**
   * @param {string} session
   * @param {HTMLElement} entries
   */
  constructor(session, entries) {
    this.#session = session;
    this.#entries = entries;
  }

  /**
   * An unseen node, to go before the entries of an event that can be rewound to.
   * @param {number} seq
   */
  anchor(seq) {
    const anchor = new Comment();
    this.#anchors.set(anchor, seq);
    return anchor;
  }

  /**
   * @param {number} before
   * @param {"message" | "step"} what
   */
  control(before, what) {
    const title = `Rewind to before this ${what}`;
    const open = () =>
      askToRewind(this.#session, { title, verb: "Rewind", before, restore: "both" });
    return Object.assign(button("Rewind", open, "quiet"), { title });
  }

  /** @param {number} before */
  messageControls(before) {
    const fork = button("Fork", () => askToFork(this.#session, before), "quiet");
    fork.title = "Start a new session from before this message";
    return [this.control(before, "message"), fork];
  }

  /** @param {Rewound} rewound */
  add(rewound) {
    const { seq, before, conversation, files } = rewound;
    /** @type {Restore} */
    const restore = conversation ? (files ? "both" : "conversation") : "files";
    const isUndo = this.#done.some((earlier) => earlier.seq === before);
    const said = isUndo
      ? `Undid a rewind of ${RESTORED[restore]}.`
      : `Rewound ${RESTORED[restore]}.${conversation ? " What is dimmed is set aside." : ""}`;
    const question = { title: "Undo this rewind", verb: "Undo", before: seq, restore };
    const undo = button("Undo", () => askToRewind(this.#session, question), "quiet");
    const marker = el("div", "aside marker", el("span", {}, said), undo);
    const entry = el("div", "stack rewound", marker, ...(files ? exceptions(files) : []));
    this.#entries.append(this.anchor(seq), entry);
    this.#done.unshift(rewound);
    if (conversation) this.#setAside();
  }

  /** A rewind that is itself set aside counts no more, which is how one is undone. */
  #setAside() {
    /** @type {Rewound[]} */
    const standing = [];
    for (const rewound of this.#done) {
      const from = standing.at(-1)?.before ?? Infinity;
      if (rewound.conversation && rewound.seq < from) standing.push(rewound);
    }
    let isAside = false;
    for (const node of this.#entries.childNodes) {
      const at = this.#anchors.get(node);
      if (at) isAside = standing.some(({ before, seq }) => before <= at && at < seq);
      if (node instanceof Element) node.classList.toggle("set-aside", isAside);
    }
  }
}
