// What can be done to a session. Menus, the palette and slash commands all offer these.

import { api, control, pathOf } from "../lib/api.js";
import { el, iconButton } from "../lib/dom.js";
import { APPROVAL_MODES } from "../lib/sessions.js";

/** @import {Attempt, ModelName, Session} from "../lib/types.js" */

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} slash
 * @property {(rest: string) => unknown} run Given what follows the slash command, if anything.
 * @property {string} [takes] What may follow.
 * @property {string[]} [choices] One of these must.
 */

const dialogs = () => import("./dialogs.js");

/**
 * @param {string} id
 * @param {string} format
 */
function download(id, format) {
  const href = `api/${pathOf("sessions", id, "export")}?format=${encodeURIComponent(format)}`;
  el("a", { href, download: "" }).click();
}

/**
 * @param {{session: Session}} now
 * @param {() => ModelName | undefined} [currentModel]
 * @param {(session: Session) => void} [onChange] With the Hub's answer, which comes before its list.
 * @returns {Action[]}
 */
export function actionsOf(now, currentModel, onChange) {
  const { id } = now.session;
  const change = (/** @type {object} */ body) => api("PATCH", pathOf("sessions", id), body);

  /** @param {string} choice */
  async function switchModel(choice) {
    const [provider, ...model] = choice.split("/");
    if (provider) return control(id, "model", { provider, model: model.join("/") || undefined });
    return (await import("./model-dialog.js")).askToSwitch(now.session, currentModel?.());
  }

  return [
    { slash: "continue", label: "Continue the work", run: () => control(id, "continue") },
    {
      slash: "compact",
      label: "Compact…",
      takes: "[focus]",
      run: async (focus) =>
        focus ? control(id, "compact", { focus }) : (await dialogs()).askToCompact(id),
    },
    { slash: "model", label: "Switch model…", takes: "[provider/model]", run: switchModel },
    {
      slash: "approval",
      label: "Set who answers approvals",
      choices: Object.keys(APPROVAL_MODES),
      run: (approval) => control(id, "approval", { approval }).then(onChange),
    },
    { slash: "fork", label: "Fork…", run: async () => (await dialogs()).askToFork(id) },
    {
      slash: "rename",
      label: "Rename…",
      takes: "[title]",
      run: async (title) =>
        title ? change({ title }) : (await dialogs()).askToRename(now.session),
    },
    {
      slash: "archive",
      get label() {
        return now.session.archived ? "Unarchive" : "Archive";
      },
      run: () => change({ archived: !now.session.archived }),
    },
    { slash: "export", label: "Export as Markdown", run: () => download(id, "markdown") },
    { slash: "json", label: "Export as JSON", run: () => download(id, "json") },
    { slash: "stop", label: "Stop worker", run: () => control(id, "stop") },
    {
      slash: "apply",
      label: "Apply configuration…",
      run: async () => (await dialogs()).askToApply(now.session),
    },
    {
      slash: "rebuild",
      label: "Rebuild…",
      run: async () => (await dialogs()).askToRebuild(now.session),
    },
    {
      slash: "delete",
      label: "Delete…",
      run: async () => void (await dialogs()).askToDelete(now.session),
    },
  ];
}

/**
 * A button and its menu.
 * @param {string} label
 * @param {() => Action[]} actions
 * @param {Attempt} attempt
 */
export function actionMenu(label, actions, attempt) {
  const menu = el("div", { className: "menu", popover: "auto" });
  const opener = Object.assign(iconButton(label, "more", null), { popoverTargetElement: menu });

  /** @param {Action} action */
  function itemOf({ label, slash, run }) {
    const onclick = () => {
      menu.hidePopover();
      attempt(() => run(""));
    };
    return el("button", { className: `item does-${slash}`, onclick }, label);
  }

  menu.onbeforetoggle = ({ newState }) => {
    if (newState !== "open") return;
    menu.replaceChildren(
      ...actions()
        .filter(({ choices }) => !choices)
        .map(itemOf),
    );
    const { top, bottom, right } = opener.getBoundingClientRect();
    const isLow = top > innerHeight / 2;
    const [above, below] = isLow ? ["auto", `${innerHeight - top}px`] : [`${bottom}px`, "auto"];
    menu.style.inset = `${above} ${innerWidth - right}px ${below} auto`;
    menu.style.maxHeight = `${(isLow ? top : innerHeight - bottom) - 16}px`;
  };
  return [opener, menu];
}
