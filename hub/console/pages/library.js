// The library: its files by kind, beside the one that is open.

import { api, listConfigs, pathOf } from "../lib/api.js";
import { libraryRoute } from "../lib/config-choice.js";
import { el, fill, link, notice } from "../lib/dom.js";
import { messageOf } from "../lib/forms.js";
import { createEditor } from "./library-editor.js";

/** @import {Config, Page} from "../lib/types.js" */

const KINDS = {
  worker: "Worker files",
  launch: "Launch files",
  policies: "Policies",
  prompts: "Prompts",
};
const ABOUT =
  "Choose a file to edit. A worker file names a model and its limits, a launch file says where " +
  "workers run, a policy says what needs approval, and prompts instruct the agent.";

/**
 * @param {string | undefined} kind
 * @param {string | undefined} name
 * @returns {Promise<Page>}
 */
export async function libraryPage(kind, name) {
  const files = el("nav", { className: "files", ariaLabel: "Files" });

  /** @param {Config} config */
  function entry(config) {
    const note = config.problem ? "not ready" : config.built_in && "built in";
    const label = el("span", {}, config.name);
    const item = link(libraryRoute(config), "item", label, note && el("span", "hint", note));
    if (config.kind === kind && config.name === name) item.ariaCurrent = "page";
    return item;
  }

  async function listFiles() {
    const configs = await listConfigs();
    const groups = Object.entries(KINDS).flatMap(([each, caption]) => [
      el("h2", "caption", caption),
      ...configs.filter((config) => config.kind === each).map(entry),
    ]);
    fill(files, groups);
  }

  /** @returns {Promise<Omit<Page, "title">>} */
  async function openFile() {
    if (!kind || !name) return { element: el("p", "placeholder", ABOUT) };
    try {
      return createEditor(await api("GET", pathOf("configs", kind, name)), listFiles);
    } catch (error) {
      return { element: el("div", "editor", notice("error", messageOf(error))) };
    }
  }

  const [editor] = await Promise.all([openFile(), listFiles()]);
  const back = name && link("#/library", "button back", "All files");
  const header = el("header", "bar", el("h1", {}, "Library"), back);
  const body = el("div", name ? "library has-file" : "library", files, editor.element);
  return { ...editor, title: name ?? "Library", element: el("div", "pane", header, body) };
}
