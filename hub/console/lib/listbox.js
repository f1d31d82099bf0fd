// Commands to choose from while the focus stays in a text field.

import { el, fill, randomId } from "./dom.js";
import { isSendKey } from "./forms.js";

/** @import {Command} from "./types.js" */

/**
 * @param {string} label
 * @param {HTMLElement} field
 * @param {(command: Command) => void} onPick
 */
export function createListbox(label, field, onPick) {
  const element = el("div", { className: "options", role: "listbox", ariaLabel: label });
  Object.assign(element, { id: randomId(), hidden: true });
  field.setAttribute("aria-controls", element.id);
  field.ariaAutoComplete = "list";
  /** @type {Command[]} */
  let commands = [];
  let active = 0;

  /** @param {number} index */
  function activate(index) {
    active = (index + commands.length) % commands.length;
    for (const [at, option] of [...element.children].entries()) {
      option.ariaSelected = String(at === active);
    }
    const option = element.children[active];
    option?.scrollIntoView({ block: "nearest" });
    if (option) field.setAttribute("aria-activedescendant", option.id);
    else field.removeAttribute("aria-activedescendant");
  }

  /** @param {Command} command */
  function optionOf(command) {
    const { label, about, keys } = command;
    const option = el("div", { className: "item", role: "option", id: randomId() });
    const aside = keys ? el("kbd", {}, keys.toUpperCase()) : el("span", "hint truncate", about);
    option.append(el("span", "truncate", label), aside);
    option.onmousedown = (event) => event.preventDefault();
    option.onclick = () => onPick(command);
    return option;
  }

  /** @param {Command[]} latest */
  function show(latest) {
    commands = latest;
    element.hidden = commands.length === 0;
    fill(element, commands.map(optionOf));
    activate(0);
  }

  /** @param {KeyboardEvent} event */
  function takesKey(event) {
    if (commands.length === 0 || event.isComposing) return false;
    if (event.key === "ArrowDown") activate(active + 1);
    else if (event.key === "ArrowUp") activate(active - 1);
    else if (isSendKey(event) || (event.key === "Tab" && !event.shiftKey)) onPick(commands[active]);
    else return false;
    event.preventDefault();
    return true;
  }

  return { element, show, takesKey };
}
