// A session's page: its title, status and actions, above one of its tabs.

import { conversationView } from "../conversation/page.js";
import { tierLabel } from "../conversation/safety.js";
import { api, pathOf } from "../lib/api.js";
import { el, fill, link } from "../lib/dom.js";
import { Attempts } from "../lib/forms.js";
import {
  currentSessions,
  placeOf,
  routeOf,
  statusOf,
  titleOf,
  watchSessions,
} from "../lib/sessions.js";
import { styled } from "../lib/styles.js";
import { setPageTitle } from "../shell/attention.js";
import { goTo } from "../shell/commands.js";
import { actionMenu, actionsOf } from "./actions.js";

/** @import {Frame, ModelName, Page, Session} from "../lib/types.js" */
/** @typedef {{element: HTMLElement, onShown?: () => void, currentModel?: () => ModelName | undefined}} View */

const TABS = [
  { names: [], label: "Conversation", keys: "g c" },
  { names: ["changes"], label: "Changes", keys: "g d" },
  { names: ["worker"], label: "Worker", keys: "g w" },
];

/** @param {Session} session */
function headingOf(session) {
  const about = [placeOf(session), session.workspace].filter(Boolean).join(" · ");
  const details = el("span", { className: "truncate", title: about }, about);
  const archived = session.archived && el("span", {}, "Archived");
  const tier = session.sandbox && tierLabel(session.sandbox);
  return [
    el("h1", "truncate", titleOf(session)),
    el("div", "meta", statusOf(session), archived, tier, details),
  ];
}

/**
 * @param {string[]} names
 * @param {AbortSignal} signal
 * @returns {Promise<Page>}
 */
export async function sessionPage([id = "", tab = "", seq], signal) {
  const listed = currentSessions().find((each) => each.id === id);
  const attempts = new Attempts();
  /** @type {((session: Session) => void)[]} */
  const listeners = [];
  /** @type {Frame} */
  const frame = {
    session: listed ?? (await api("GET", pathOf("sessions", id))),
    watch(listener) {
      listeners.push(listener);
      listener(frame.session);
    },
    attempt: (action) => attempts.run(action),
    signal,
  };

  /** @param {Session | undefined} latest */
  function update(latest) {
    if (!latest || JSON.stringify(latest) === JSON.stringify(frame.session)) return;
    frame.session = latest;
    setPageTitle(titleOf(latest));
    for (const listener of listeners) listener(latest);
  }
  watchSessions((all) => update(all.find((each) => each.id === id)), signal);

  const actions = actionsOf(frame, () => view.currentModel?.(), update);
  /** @returns {Promise<View>} */
  async function open() {
    if (tab === "changes")
      return (await styled("insight", import("./changes.js"))).changesView(frame);
    if (tab === "worker") return (await styled("insight", import("./worker.js"))).workerView(frame);
    return conversationView(frame, actions, Number(seq));
  }
  const view = await open();

  const heading = el("div", "heading");
  frame.watch((session) => fill(heading, headingOf(session)));
  const current = TABS.find(({ names }) => names[0] === tab) ?? TABS[0];
  const tabs = TABS.map((each) => {
    const ariaCurrent = each === current ? "page" : null;
    return Object.assign(link(routeOf(id, ...each.names), "", each.label), { ariaCurrent });
  });
  const nav = el("nav", { className: "tabs", ariaLabel: "Session" }, ...tabs);
  const header = el(
    "header",
    "bar",
    heading,
    nav,
    ...actionMenu("Actions", () => actions, frame.attempt),
  );
  const commands = () => [
    ...TABS.map(({ names, label, keys }) => ({ label, keys, run: goTo(routeOf(id, ...names)) })),
    ...actions
      .filter(({ choices }) => !choices && document.body.dataset.role !== "viewer")
      .map(({ label, run }) => ({
        label,
        about: "This session",
        run: () => frame.attempt(() => run("")),
      })),
  ];
  const element = el("div", "pane session-pane", header, attempts.element, view.element);
  return { title: titleOf(frame.session), element, commands, onShown: view.onShown };
}
