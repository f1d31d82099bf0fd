// Keeps the end of growing content in view, for as long as the user stays there.

import { el, iconButton } from "../lib/dom.js";

const NEAR_PIXELS = 24;

/**
 * @param {HTMLElement} content
 * @param {AbortSignal} signal
 */
export function createScroller(content, signal) {
  const jump = iconButton("Latest", "down", toEnd);
  jump.className = "button jump";
  const element = el("div", { className: "scroller", tabIndex: 0 }, content, jump);
  let isFollowing = true;
  let lastTop = 0;

  function toEnd() {
    element.scrollTop = element.scrollHeight;
    note(true);
  }

  /** @param {boolean} keepsFollowing */
  function note(keepsFollowing) {
    lastTop = element.scrollTop;
    isFollowing =
      keepsFollowing || element.scrollHeight - lastTop - element.clientHeight < NEAR_PIXELS;
    jump.hidden = isFollowing;
  }

  /**
   * @param {Element | null} steady It stays where it is on the screen.
   * @param {() => void} change
   */
  function keepPlace(steady, change) {
    const top = () => steady?.getBoundingClientRect().top ?? 0;
    const before = top();
    change();
    const moved = top() - before;
    element.scrollTop += moved;
    lastTop = element.scrollTop;
  }

  /** @param {Element} entry */
  function show(entry) {
    entry.scrollIntoView({ block: "center" });
    note(false);
  }

  // Content may have grown since a scroll, so only moving up counts as leaving the end.
  element.onscroll = () => note(isFollowing && element.scrollTop >= lastTop);
  // What the user unfolds must not be scrolled away.
  content.onclick = (event) => {
    const unfolds = (/** @type {EventTarget} */ step) =>
      step instanceof Element && step.matches("summary, .more");
    if (event.composedPath().some(unfolds)) isFollowing = false;
  };
  // This runs at most once a frame, after layout, however many events have arrived.
  const observer = new ResizeObserver(() => (isFollowing ? toEnd() : note(false)));
  observer.observe(content);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  return { element, toEnd, keepPlace, show };
}
