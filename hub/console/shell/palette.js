// The command palette.

import { el } from "../lib/dom.js";
import { VERBATIM } from "../lib/forms.js";
import { createListbox } from "../lib/listbox.js";

/** @param {(query: string) => import("../lib/types.js").Command[]} matching */
export function showPalette(matching) {
  if (document.querySelector("dialog[open]")) return;
  const input = el("input", { ...VERBATIM, role: "combobox", ariaExpanded: "true" });
  input.ariaLabel = input.placeholder = "Type a command, a session or words to search for";
  const list = createListbox("Commands", input, ({ run }) => {
    dialog.close();
    run();
  });
  const dialog = el("dialog", { className: "palette", ariaLabel: "Command palette" });
  dialog.append(input, list.element);
  input.oninput = () => list.show(matching(input.value.trim()));
  input.addEventListener("keydown", list.takesKey);
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  dialog.onclose = () => dialog.remove();
  list.show(matching(""));
  document.body.append(dialog);
  dialog.showModal();
}
