// All that the keyboard reaches from anywhere: the shortcuts, and what the palette offers.

import { pathOf } from "../lib/api.js";
import { currentSessions, routeOf, titleOf } from "../lib/sessions.js";
import { switchTheme } from "./theme.js";

/** @import {Command} from "../lib/types.js" */

export const PAGES = [
  { route: "#/", label: "Home", symbol: "home", keys: "g h" },
  { route: "#/new", label: "New session", symbol: "plus", keys: "g n" },
  { route: "#/library", label: "Library", symbol: "library", keys: "g l" },
  { route: "#/usage", label: "Usage", symbol: "chart", keys: "g u" },
  { route: "#/settings", label: "Settings", symbol: "settings", keys: "g s" },
];

export const PALETTE_KEYS = /Mac|iP/.test(navigator.platform) ? "⌘ K" : "Ctrl K";
const SEQUENCE_MS = 1500;

/** @type {(() => Command[]) | undefined} */
let ofPage;

/** @param {(() => Command[]) | undefined} commands Those of the page that is shown. */
export function offerOnPage(commands) {
  ofPage = commands;
}

/** @param {string} route */
export function goTo(route) {
  return () => {
    location.hash = route;
  };
}

const listed = () => currentSessions().filter(({ archived }) => !archived);

/** @param {number} by */
function moveAmongSessions(by) {
  const routes = listed().map(({ id }) => routeOf(id));
  const next = routes[routes.findIndex((route) => location.hash.startsWith(route)) + by];
  if (next) goTo(next)();
}

function startSearch() {
  /** @type {HTMLElement | null} */
  const box = document.querySelector("main [type=search]");
  if (box) box.focus();
  else goTo("#/search")();
}

/** @returns {Command[]} */
function commands() {
  return [
    ...(ofPage?.() ?? []),
    ...PAGES.map(({ route, label, keys }) => ({ label, keys, run: goTo(route) })),
    { label: "Search conversations", keys: "/", run: startSearch },
    { label: "Next session", keys: "g j", run: () => moveAmongSessions(1) },
    { label: "Previous session", keys: "g k", run: () => moveAmongSessions(-1) },
    { label: "Archived sessions", run: goTo("#/archive") },
    { label: "Add a provider", run: goTo("#/provider") },
    { label: "Switch theme", run: switchTheme },
  ];
}

/**
 * @param {string} query
 * @returns {Command[]}
 */
function matching(query) {
  const words = query.toLowerCase().split(/\s+/);
  const sessions = currentSessions().map((session) => ({
    label: titleOf(session),
    about: "Session",
    run: goTo(routeOf(session.id)),
  }));
  const found = [...commands(), ...sessions].filter(({ label }) =>
    words.every((word) => label.toLowerCase().includes(word)),
  );
  const label = `Search conversations for “${query}”`;
  const search = query ? [{ label, run: goTo(`#/${pathOf("search", query)}`) }] : [];
  return [...found.slice(0, 40), ...search];
}

export async function openPalette() {
  (await import("./palette.js")).showPalette(matching);
}

export function listenForKeys() {
  let last = { key: "", time: 0 };
  addEventListener("keydown", (event) => {
    const { key, target, timeStamp: time, ctrlKey, metaKey, altKey } = event;
    if (event.defaultPrevented || document.querySelector("dialog[open]")) return;
    const isTyping = target instanceof Element && target.matches("input, textarea, select");
    const isBare = !(isTyping || ctrlKey || metaKey || altKey);
    const typed = last.key === "g" && time - last.time < SEQUENCE_MS ? `g ${key}` : key;
    last = { key: isBare ? key : "", time };
    const opens = (key === "k" && (ctrlKey || metaKey)) || (isBare && key === "?");
    const run = opens ? openPalette : isBare && commands().find(({ keys }) => keys === typed)?.run;
    if (!run) return;
    event.preventDefault();
    run();
  });
}
