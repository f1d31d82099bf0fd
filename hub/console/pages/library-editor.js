// Edits, copies and deletes one file of the library.

import { api, pathOf } from "../lib/api.js";
import { findings, libraryRoute } from "../lib/config-choice.js";
import { button, el, fill, link } from "../lib/dom.js";
import { Attempts, ask, askToDiscard, field, messageOf, VERBATIM } from "../lib/forms.js";

/** @import {ConfigFile} from "../lib/types.js" */

const BUILT_IN = ["prompts", "policies"];

/** A text area with line numbers, since the Hub's errors name a line. */
function numberedText() {
  const text = el("textarea", { ...VERBATIM, wrap: "off", ariaLabel: "File content" });
  const numbers = el("pre", { ariaHidden: "true" });
  text.onscroll = () => {
    numbers.scrollTop = text.scrollTop;
  };
  return {
    text,
    element: el("div", "numbered", numbers, text),
    renumber() {
      numbers.textContent = Array.from(text.value.split("\n"), (_, at) => at + 1).join("\n");
    },
    /** @param {number} number From 1. */
    selectLine(number) {
      const lines = text.value.split("\n");
      const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
      text.focus();
      text.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
      text.scrollTop = (text.scrollHeight * (number - 1)) / lines.length - text.clientHeight / 2;
    },
  };
}

/**
 * @param {ConfigFile} file
 * @param {() => Promise<void>} onChange The file has changed in the library.
 */
export function createEditor(file, onChange) {
  const { kind, name } = file;
  const path = pathOf("configs", kind, name);
  const fullName = `${kind}/${name}.${kind === "launch" ? "jsonc" : "yaml"}`;
  const { text, element: sheet, renumber, selectLine } = numberedText();
  const state = el("span", { className: "hint", role: "status" });
  const notices = el("div", "stack");
  const attempts = new Attempts();
  const remove = button("Delete", askToDelete);
  let saved = "";
  const hasUnsavedEdits = () => text.value !== saved;

  function showEdits(otherwise = "") {
    renumber();
    state.textContent = hasUnsavedEdits() ? "Unsaved changes" : otherwise;
  }

  /** @param {ConfigFile} stored */
  function accept(stored) {
    file = stored;
    // A text area knows only one kind of line ending.
    saved = file.text.replace(/\r\n?/g, "\n");
    remove.hidden = file.built_in;
    fill(notices, findings(file));
  }

  /** @param {ConfigFile} stored */
  function show(stored) {
    accept(stored);
    text.value = saved;
    showEdits();
  }

  async function save() {
    try {
      accept(await api("PUT", path, { text: text.value, revision: file.revision }));
    } catch (error) {
      const line = /\.(?:yaml|jsonc):(\d+)/.exec(messageOf(error));
      if (line) selectLine(Number(line[1]));
      throw error;
    }
    showEdits("Saved");
    await onChange();
  }

  async function reload() {
    if (!hasUnsavedEdits() || (await askToDiscard())) show(await api("GET", path));
  }

  /** @param {string} route */
  function leave(route) {
    saved = text.value;
    location.hash = route;
  }

  function askToCopy() {
    const input = el("input", { ...VERBATIM, required: true, value: `${name}-copy` });
    const body = [field("Name", input, "The new file gets the text that is in the editor now.")];
    async function action() {
      const copy = { kind, name: input.value.trim().replace(/\.(yaml|jsonc)$/, "") };
      await api("PUT", pathOf("configs", kind, copy.name), { text: text.value, revision: "" });
      leave(libraryRoute(copy));
    }
    ask({ title: "New file from this one", body, verb: "Create", action });
  }

  function askToDelete() {
    const reset = BUILT_IN.includes(kind) && " A shipped one goes back to its built-in text.";
    const body = [el("p", {}, "Sessions that use it keep their own copies.", reset)];
    async function action() {
      await api("DELETE", path);
      leave("#/library");
    }
    ask({ title: `Delete ${fullName}?`, body, verb: "Delete", isDangerous: true, action });
  }

  text.oninput = () => showEdits();
  text.onkeydown = (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    attempts.run(save);
  };
  show(file);

  const actions = el(
    "div",
    "actions",
    kind === "worker" && link(`#/${pathOf("new", name)}`, "button", "Use"),
    button("Copy", askToCopy),
    button("Reload", () => attempts.run(reload)),
    remove,
    button("Save", () => attempts.run(save), "primary"),
  );
  const header = el("header", {}, el("h2", {}, fullName), state, actions);
  const footer = el("p", "hint", "A session keeps its own copy until you apply a configuration.");
  const element = el("section", "editor", header, attempts.element, notices, sheet, footer);
  return { element, hasUnsavedEdits };
}
