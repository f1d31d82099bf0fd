// Chooses a library file for a session, and shows what is wrong with the chosen one.

import { pathOf } from "./api.js";
import { el, fill, link, notice } from "./dom.js";
import { field } from "./forms.js";

/** @import {Config} from "./types.js" */

/** @param {Pick<Config, "kind" | "name">} config */
export function libraryRoute({ kind, name }) {
  return `#/${pathOf("library", kind, name)}`;
}

/**
 * @param {Config} config
 * @param {Node} [remedy]
 */
export function findings({ problem, warnings }, remedy) {
  const blocker = problem && notice("error", el("span", {}, problem), remedy);
  return [blocker, ...warnings.map((warning) => notice("warning", warning))];
}

/**
 * A file with a problem stays selectable: a launch file may supply the variable that it lacks.
 * @param {string} label
 * @param {Config["kind"]} kind
 * @param {Config[]} configs
 * @param {string | undefined} wanted If there is no such file, the first ready one is chosen.
 */
export function configChoice(label, kind, configs, wanted) {
  const files = configs.filter((config) => config.kind === kind);
  const options = files.map(({ name, problem, model }) => {
    const note = problem ? " (not ready)" : model && ` (${model})`;
    return el("option", { value: name }, name, note);
  });
  const select = el("select", { required: true }, ...options);
  const first = files.find(({ name }) => name === wanted) ?? files.find(({ problem }) => !problem);
  if (first) select.value = first.name;

  const notices = el("div", "stack");
  function showFindings() {
    const file = files[select.selectedIndex];
    fill(notices, file ? findings(file, link(libraryRoute(file), "", "Edit file")) : []);
  }
  select.onchange = showFindings;
  showFindings();
  return { select, field: field(label, select), notices };
}
