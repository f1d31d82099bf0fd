// The box in which the user writes to a session.

import { api, pathOf } from "../lib/api.js";
import { el, randomId } from "../lib/dom.js";
import { form, isSendKey, submitButton } from "../lib/forms.js";
import { createAttachments, encode } from "./attachments.js";

/** @typedef {{id: string, text: string, images: import("./attachments.js").Attachment[]}} Draft */

/**
 * Each session's unsent message. Its id changes only with its content, so sending it again after a
 * lost answer cannot double it.
 * @type {Map<string, Draft>}
 */
const drafts = new Map();

/**
 * @param {string} session
 * @param {HTMLElement[]} buttons To show beside Send.
 * @param {(message: Draft) => void} onSent
 * @param {AbortSignal} signal Until then, it takes files that are dropped anywhere on the page.
 */
export function createComposer(session, buttons, onSent, signal) {
  const draft = () => drafts.get(session) ?? { id: "", text: "", images: [] };
  const box = el("textarea", {
    rows: 1,
    ariaLabel: "Message",
    placeholder: "Write a message",
    // On a phone, focus would cover the conversation with a keyboard.
    autofocus: matchMedia("(pointer: fine)").matches,
    value: draft().text,
  });
  const keepDraft = (images = draft().images) =>
    drafts.set(session, { id: randomId(), text: box.value, images });
  const attachments = createAttachments(draft().images, keepDraft);

  const keys = el("span", "hint keys", "Enter to send, Shift+Enter for a new line");
  const actions = [attachments.opener, keys, ...buttons, submitButton("Send")];
  const element = form([...attachments.elements, box], actions, async () => {
    const message = draft();
    if (!message.text.trim() && message.images.length === 0) return;
    const images = await Promise.all(message.images.map(encode));
    await api("POST", pathOf("sessions", session, "messages"), { ...message, images });
    // Whatever was typed or attached meanwhile stays.
    if (box.value.startsWith(message.text)) box.value = box.value.slice(message.text.length);
    attachments.remove(message.images);
    onSent(message);
  });
  element.classList.add("composer");
  box.oninput = () => keepDraft();
  box.onkeydown = (event) => {
    if (!isSendKey(event)) return;
    event.preventDefault();
    element.requestSubmit();
  };
  box.onpaste = ({ clipboardData }) => attachments.add(clipboardData?.files ?? []);

  /** @param {DragEvent} event */
  function takeFiles(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") attachments.add(event.dataTransfer.files);
  }
  addEventListener("dragover", takeFiles, { signal });
  addEventListener("drop", takeFiles, { signal });
  return element;
}
