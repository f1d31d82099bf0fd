// A dialog that walks the folders of the Hub's machine.

import { api } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { Attempts, ask } from "../lib/forms.js";

/**
 * Starts at the folder in `input`, and puts the chosen one there.
 * @param {HTMLInputElement} input
 */
export async function chooseFolder(input) {
  const place = el("code", { role: "status" });
  const list = el("div", { className: "folders", role: "group", ariaLabel: "Folders" });
  const attempts = new Attempts();

  /**
   * @param {string} label
   * @param {string} path
   */
  function entry(label, path) {
    const onclick = () => attempts.run(() => open(path));
    return el("button", { type: "button", className: "item", onclick }, label);
  }

  /** @param {string} wanted */
  async function open(wanted) {
    /** @type {{path: string, folders: string[]}} */
    const { path, folders } = await api("GET", `folders?path=${encodeURIComponent(wanted)}`);
    const base = path.replace(/\/+$/, "");
    place.textContent = base || "/";
    fill(list, [
      base && entry("↑ Parent folder", base.slice(0, base.lastIndexOf("/")) || "/"),
      ...folders.map((name) => entry(`${name}/`, `${base}/${name}`)),
      folders.length === 0 && el("p", "hint", "There are no folders in here."),
    ]);
    list.querySelector("button")?.focus();
  }

  attempts.run(() => open(input.value.trim()).catch(() => open("")));
  const body = [place, list, attempts.element];
  if (await ask({ title: "Choose a folder", body, verb: "Use this folder" })) {
    input.value = place.textContent || input.value;
  }
}
