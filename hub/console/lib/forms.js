// Labelled fields, and forms and dialogs that show why their action failed.

import { button, el, fill, notice, randomId } from "./dom.js";

/** @import {Child} from "./dom.js" */

/** Properties for a field that takes a name, a path or code rather than prose. */
export const VERBATIM = /** @type {const} */ ({
  spellcheck: false,
  autocapitalize: "off",
  autocomplete: "off",
});

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 * @param {Child} [beside]
 */
export function field(label, control, hint, beside) {
  control.id = randomId();
  const help = hint && el("div", { className: "hint", id: randomId() }, hint);
  if (help) control.setAttribute("aria-describedby", help.id);
  const caption = el("label", { htmlFor: control.id }, label);
  return el("div", "field", caption, el("div", "row", control, beside), help);
}

/**
 * A list of values for `input` to suggest. Its element must be in the page.
 * @param {HTMLInputElement} input
 */
export function suggestions(input) {
  const element = el("datalist", { id: randomId() });
  input.setAttribute("list", element.id);
  /** @param {string[]} values */
  function offer(values) {
    const options = values.map((value) => el("option", { value }));
    fill(element, options);
  }
  return { element, offer };
}

/** @param {string} label */
export function submitButton(label, look = "primary") {
  return el("button", { type: "submit", className: `button ${look}` }, label);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** Runs one action at a time, and shows its failure in `element`. */
export class Attempts {
  element = el("div", { className: "stack", role: "alert" });
  #isBusy = false;

  /** @param {() => unknown} action */
  async run(action) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.element.replaceChildren();
    try {
      await action();
    } catch (error) {
      fill(this.element, [notice("error", messageOf(error))]);
    } finally {
      this.#isBusy = false;
    }
  }
}

/**
 * @param {Child[]} fields
 * @param {Child[]} buttons
 * @param {() => unknown} submit
 */
export function form(fields, buttons, submit) {
  const attempts = new Attempts();
  const element = el("form", "form", ...fields, attempts.element, el("div", "actions", ...buttons));
  element.onsubmit = (event) => {
    event.preventDefault();
    attempts.run(async () => {
      element.ariaBusy = "true";
      try {
        await submit();
      } finally {
        element.ariaBusy = null;
      }
    });
  };
  return element;
}

/**
 * Asks before doing `action`, and stays open if that fails.
 * @param {{title: string, body: Child[], verb: string | HTMLButtonElement, isDangerous?: boolean,
 *   action?: () => unknown}} question `verb` is the button that does it, or its label.
 * @returns {Promise<boolean>} Whether it was done.
 */
export function ask({ title, body, verb, isDangerous, action }) {
  const dialog = el("dialog", { ariaLabel: title }, el("h2", {}, title));
  const buttons = [
    button("Cancel", () => dialog.close()),
    typeof verb === "string" ? submitButton(verb, isDangerous ? "danger" : "primary") : verb,
  ];
  dialog.append(
    form(body, buttons, async () => {
      await action?.();
      dialog.close("done");
    }),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}

export function askToDiscard() {
  const body = [el("p", {}, "This file has changes that are not saved.")];
  return ask({ title: "Discard your edits?", body, verb: "Discard", isDangerous: true });
}

/** @param {KeyboardEvent} event */
export function isSendKey(event) {
  // Safari ends an IME composition before the Enter that confirms it, which then has code 229.
  return event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;
}
