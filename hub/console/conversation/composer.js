// The box in which the user writes to a session.

import { api, pathOf } from "../lib/api.js";
import { el, randomId } from "../lib/dom.js";
import { form, isSendKey, submitButton } from "../lib/forms.js";
import { createAttachments, encode } from "./attachments.js";

/** @import {Delivery} from "../lib/types.js" */
/** @typedef {{id: string, text: string, images: import("./attachments.js").Attachment[]}} Draft */

/**
 * Each session's unsent message. Its id changes only with its content, so sending it again after a
 * lost answer cannot double it.
 * @type {Map<string, Draft>}
 */
const drafts = new Map();

/** @type {{value: Delivery, label: string, prompt: string}[]} The first is the default. */
const DELIVERIES = [
  { value: "queue", label: "Queue", prompt: "Write a message for after this run" },
  { value: "steer", label: "Steer", prompt: "Write a message for this run’s next step" },
  { value: "interrupt", label: "Interrupt", prompt: "Write a message that ends this run" },
];

/**
 * @param {string} session
 * @param {HTMLElement[]} buttons To show beside Send.
 * @param {(message: Draft, delivery: Delivery) => void} onSent
 * @param {AbortSignal} signal Until then, it takes files that are dropped anywhere on the page.
 */
export function createComposer(session, buttons, onSent, signal) {
  const draft = () => drafts.get(session) ?? { id: "", text: "", images: [] };
  const box = el("textarea", {
    rows: 1,
    ariaLabel: "Message",
    // On a phone, focus would cover the conversation with a keyboard.
    autofocus: matchMedia("(pointer: fine)").matches,
    value: draft().text,
  });
  const keepDraft = (images = draft().images) =>
    drafts.set(session, { id: randomId(), text: box.value, images });
  const attachments = createAttachments(draft().images, keepDraft);

  const options = DELIVERIES.map(({ value, label }) => el("option", { value }, label));
  const choice = el("select", { ariaLabel: "Delivery", onchange: showChoice }, ...options);
  const chosen = () => DELIVERIES[choice.selectedIndex];

  function showChoice() {
    box.placeholder = choice.hidden ? "Write a message" : chosen().prompt;
  }

  /**
   * A choice holds for one message, and lapses with the run that it was meant for.
   * @param {boolean} isRunning
   */
  function update(isRunning) {
    choice.hidden = !isRunning;
    if (!isRunning) choice.selectedIndex = 0;
    showChoice();
  }

  const keys = el("span", "hint keys", "Enter to send, Shift+Enter for a new line");
  const actions = [attachments.opener, keys, ...buttons, choice, submitButton("Send")];
  const element = form([...attachments.elements, box], actions, async () => {
    const message = draft();
    if (!message.text.trim() && message.images.length === 0) return;
    const delivery = chosen().value;
    const images = await Promise.all(message.images.map(encode));
    await api("POST", pathOf("sessions", session, "messages"), { ...message, images, delivery });
    // Whatever was typed or attached meanwhile stays.
    if (box.value.startsWith(message.text)) box.value = box.value.slice(message.text.length);
    attachments.remove(message.images);
    choice.selectedIndex = 0;
    showChoice();
    onSent(message, delivery);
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
  return { element, update };
}
