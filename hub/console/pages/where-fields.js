// Where a new session runs: first the kind of place, then only what that kind needs.

import { api, pathOf } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { field, VERBATIM } from "../lib/forms.js";
import { targetFields } from "../lib/target-fields.js";

/** @import {Config, Template} from "../lib/types.js" */

const PLACES = { local: "Local folder", docker: "Container", ssh: "SSH host", manual: "By hand" };
const HOST_HINT =
  "A name from your SSH configuration, or user@address. The Hub’s ssh must reach it without " +
  "asking anything.";

/**
 * Stands for the launch file that the form will write. No file's name starts with a dot.
 * @type {Config}
 */
const NEW_HOST = {
  kind: "launch",
  name: ".new-host",
  target: "ssh",
  built_in: false,
  problem: null,
  model: null,
  warnings: [],
};

/**
 * Returns the name of a launch file for `host`. It writes one only once the host has answered.
 * @param {string} host
 */
async function launchFileFor(host) {
  /** @type {{templates: Template[]}} */
  const { templates } = await api("GET", "configs/templates");
  const template = templates.find(({ id }) => id === "ssh")?.text ?? "";
  const text = template.replace('"YOUR_HOST"', () => JSON.stringify(host));
  const name = `ssh-${host}`;
  const path = pathOf("configs", "launch", name);
  const known = await api("GET", path).catch(() => null);
  if (known?.text === text) return name;
  if (known) throw new Error(`The launch file ${name} has been edited. Choose it, or rename it.`);
  const { results } = await api("POST", pathOf("configs", "test", "launch", name), { text });
  if (!results[0].ok) throw new Error(results[0].message);
  await api("PUT", path, { text, revision: "" });
  return name;
}

/**
 * @param {Config[]} configs
 * @param {HTMLInputElement} folder
 * @param {HTMLElement[]} managedOnly Hidden for a worker that is started by hand.
 */
export function whereFields(configs, folder, managedOnly) {
  const files = [...configs.filter(({ kind }) => kind === "launch"), NEW_HOST];
  const target = targetFields(files, folder, { managedOnly });
  const { select } = target.launch;
  const options = [...select.options];
  options[files.length - 1].textContent = "Another host…";
  const host = el("input", { ...VERBATIM, required: true, placeholder: "build-box" });
  host.pattern = String.raw`[\p{L}\p{N}][\p{L}\p{N}_.@:%\[\]\-]*`;
  const hostField = field("Host", host, HOST_HINT);
  select.addEventListener("change", () => {
    hostField.hidden = host.disabled = select.value !== NEW_HOST.name;
  });

  /**
   * A file that is too broken to have a kind is listed with the local ones, where it is seen.
   * @param {string} place
   */
  const optionsFor = (place) => options.filter((_, at) => (files[at].target ?? "local") === place);

  /** @param {string} place */
  function choose(place) {
    const offered = optionsFor(place);
    select.replaceChildren(...offered);
    select.value = (offered.find(({ value }) => value === place) ?? offered[0]).value;
    target.launch.field.hidden = offered.length === 1;
    select.dispatchEvent(new Event("change"));
  }

  const places = Object.entries(PLACES).filter(([place]) => optionsFor(place).length > 0);
  const radios = places.map(([place, label], at) => {
    const onchange = () => choose(place);
    const radio = el("input", { type: "radio", name: "where", checked: at === 0, onchange });
    return el("label", {}, radio, label);
  });
  choose(places[0][0]);

  /** The part of a request's body that these fields make. */
  async function values() {
    const chosen = target.values();
    return host.disabled ? chosen : { ...chosen, launch: await launchFileFor(host.value) };
  }

  const kinds = el("fieldset", {}, el("legend", {}, "Where"), el("div", "segments", ...radios));
  const { launch, container } = target;
  return {
    fields: [kinds, launch.field, hostField, container, target.folder, launch.notices],
    values,
  };
}
