// The fields that say where a session runs: its launch file, container and folder.

import { chooseFolder } from "../pages/folder-chooser.js";
import { api } from "./api.js";
import { configChoice, libraryRoute } from "./config-choice.js";
import { button, el, fill, link, notice } from "./dom.js";
import { field, messageOf } from "./forms.js";

/** @import {Config, Container, Session} from "./types.js" */

const LOCAL_HINT = "Leave it empty for the worker file’s workspace, or else a new folder.";
const REMOTE_HINT = "This folder is on the target, and defaults to its working folder.";
const KEEP_HINT = "Leave it empty to keep the session’s folder.";
const BOUNDARY_HINT =
  "Commands are sandboxed inside it too. To make it the boundary, so that they run unasked with " +
  "all its mounts and network, set ";

/** @param {Config} launch */
function lacksContainer({ target, problem }) {
  return target === "docker" && Boolean(problem?.includes("management.target.container:"));
}

/** @param {() => void} onChange */
function containerChoice(onChange) {
  const select = el("select", { onchange: onChange });
  const notices = el("div", "stack");
  const file = link("", "", "the launch file");
  const hint = el("span", {}, BOUNDARY_HINT, el("code", {}, '"boundary": true'), " in ", file, ".");
  const element = el("div", "stack", field("Container", select, hint), notices);
  let turn = 0;

  /**
   * @param {Config | undefined} launch
   * @param {string | null | undefined} current It stays on offer even if it does not run.
   */
  async function offer(launch, current) {
    const own = ++turn;
    const isDocker = launch?.target === "docker";
    element.hidden = !isDocker;
    select.required = isDocker && lacksContainer(launch);
    const label = select.required ? "Choose a container" : "The launch file’s own";
    const first = el("option", { value: current ?? "" }, current ?? label);
    fill(select, [first]);
    fill(notices, []);
    if (!isDocker) return;
    file.href = libraryRoute(launch);
    try {
      /** @type {{containers: Container[]}} */
      const { containers } = await api("GET", "containers");
      if (own !== turn) return;
      for (const { name, image } of containers) {
        const option = name === current ? first : select.appendChild(el("option", { value: name }));
        option.textContent = `${name} (${image})`;
      }
      fill(notices, [containers.length === 0 && notice("warning", "No container is running.")]);
    } catch (error) {
      if (own === turn) fill(notices, [notice("error", messageOf(error))]);
    }
  }

  return { select, element, offer };
}

/**
 * @param {Config[]} configs
 * @param {HTMLInputElement} input For the folder.
 * @param {object} options
 * @param {Session} [options.session] The one to change. It keeps what is left empty.
 * @param {string} [options.wanted] The launch file to start with, if not the session's.
 * @param {HTMLElement[]} [options.managedOnly] Hidden, like the folder, for a manual worker.
 */
export function targetFields(
  configs,
  input,
  { session, wanted = session?.launch, managedOnly = [] },
) {
  const container = containerChoice(() => launch.showFindings());
  const launch = configChoice("Launch file", "launch", configs, wanted ?? "local", {
    canMend: lacksContainer,
    isMended: () => container.select.value !== "",
  });
  const hint = el("span");
  const browse = button("Browse…", () => chooseFolder(input));
  const folder = field("Folder", input, hint, browse);

  function show() {
    const file = launch.chosen();
    const kept = file?.name === session?.launch ? session : undefined;
    const isRemote = file?.target === "docker" || file?.target === "ssh";
    for (const each of [folder, ...managedOnly]) each.hidden = file?.target === "manual";
    browse.hidden = isRemote;
    input.placeholder = kept?.workspace ?? (isRemote ? "" : "~/project");
    if (kept)
      hint.textContent = isRemote ? `This folder is on the target. ${KEEP_HINT}` : KEEP_HINT;
    else hint.textContent = isRemote ? REMOTE_HINT : LOCAL_HINT;
    container.offer(file, kept?.container);
    launch.showFindings();
  }
  launch.select.onchange = show;
  show();

  /** The part of a request's body that these fields make. */
  function values() {
    return {
      launch: launch.select.value,
      container: container.select.value || undefined,
      workspace: (!folder.hidden && input.value.trim()) || undefined,
    };
  }

  return { launch, container: container.element, folder, values };
}
