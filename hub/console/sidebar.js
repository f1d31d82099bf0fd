// The navigation and the live session list. On a narrow screen it folds into a bar.

import { pathOf } from "./lib/api.js";
import { button, el, fill, link, logo, setText } from "./lib/dom.js";
import { statusOf, titleOf, watchSessions } from "./lib/sessions.js";

/** @import {Session} from "./lib/types.js" */

export function createSidebar() {
  const list = el("nav", { className: "sessions", ariaLabel: "Sessions" });
  const waiting = el("span", { className: "badge", role: "status" });
  const toggle = button("Menu", () => setOpen(toggle.ariaExpanded !== "true"), "menu-toggle");
  const pages = el(
    "nav",
    { ariaLabel: "Pages" },
    link("#/new", "item", "New session"),
    link("#/library", "item", "Library"),
    link("#/provider", "item", "Add a provider"),
  );
  const element = el(
    "aside",
    "sidebar",
    el("header", {}, link("#/", "brand", logo(), "Simplex"), waiting, toggle),
    el("div", "drawer", pages, el("h2", "caption", "Sessions"), list),
  );

  /** @param {boolean} isOpen */
  function setOpen(isOpen) {
    toggle.ariaExpanded = String(isOpen);
    element.classList.toggle("open", isOpen);
  }

  function markCurrent() {
    const here = location.hash.length > 2 ? location.hash : "#/new";
    for (const item of element.querySelectorAll("a")) {
      item.ariaCurrent = `${here}/`.startsWith(`${item.hash}/`) ? "page" : null;
    }
  }

  setOpen(false);
  element.onclick = ({ target }) => {
    if (target instanceof Element && target.closest("a")) setOpen(false);
  };
  const showRows = rowKeeper(list);
  watchSessions((sessions) => {
    showRows(sessions);
    const count = sessions.filter(({ status }) => status === "waiting").length;
    setText(waiting, count > 0 ? `${count} waiting` : "");
    markCurrent();
  });
  return { element, markCurrent };
}

/**
 * Touches only the rows that changed, so that focus and a click under way survive an update.
 * @param {HTMLElement} list
 */
function rowKeeper(list) {
  /** @type {Map<string, {row: HTMLElement, shows: string}>} */
  const rows = new Map();

  /** @param {Session[]} sessions */
  return (sessions) => {
    const ids = new Set(sessions.map(({ id }) => id));
    for (const [id, { row }] of rows) {
      if (ids.has(id)) continue;
      row.remove();
      rows.delete(id);
    }
    let next = list.firstElementChild;
    for (const session of sessions) {
      const known = rows.get(session.id);
      const row = known?.row ?? link(`#/${pathOf("sessions", session.id)}`, "");
      const shows = JSON.stringify([
        session.status,
        session.retry,
        session.title,
        session.workspace,
      ]);
      if (shows !== known?.shows) fillRow(row, session);
      rows.set(session.id, { row, shows });
      if (row === next) next = row.nextElementSibling;
      else list.insertBefore(row, next);
    }
  };
}

/**
 * @param {HTMLElement} row
 * @param {Session} session
 */
function fillRow(row, session) {
  const path = session.workspace ?? "";
  const folder = el("span", { className: "truncate", title: path }, path.split("/").pop() || path);
  row.className = `item session ${session.status}`;
  fill(row, [
    el("span", "truncate", titleOf(session)),
    el("span", "meta", statusOf(session), folder),
  ]);
}
