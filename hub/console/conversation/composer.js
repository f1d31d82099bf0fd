// The box in which the user writes to a session.

import { api, pathOf } from "../lib/api.js";
import { el, randomId } from "../lib/dom.js";
import { form, isSendKey, submitButton } from "../lib/forms.js";

/**
 * Each session's unsent text. Its id changes only with the text, so sending it again after a lost
 * answer cannot double the message.
 * @type {Map<string, {id: string, text: string}>}
 */
const drafts = new Map();

/**
 * @param {string} session
 * @param {HTMLElement[]} buttons To show beside Send.
 * @param {(message: {id: string, text: string}) => void} onSent
 */
export function createComposer(session, buttons, onSent) {
  const box = el("textarea", {
    rows: 1,
    ariaLabel: "Message",
    placeholder: "Write a message",
    // On a phone, focus would cover the conversation with a keyboard.
    autofocus: matchMedia("(pointer: fine)").matches,
    value: drafts.get(session)?.text ?? "",
  });
  const keepDraft = () => drafts.set(session, { id: randomId(), text: box.value });

  const keys = el("span", "hint keys", "Enter to send, Shift+Enter for a new line");
  const element = form([box], [keys, ...buttons, submitButton("Send")], async () => {
    const message = drafts.get(session);
    if (!message?.text.trim()) return;
    await api("POST", pathOf("sessions", session, "messages"), message);
    // Whatever was typed meanwhile stays.
    if (box.value.startsWith(message.text)) box.value = box.value.slice(message.text.length);
    keepDraft();
    onSent(message);
  });
  element.classList.add("composer");
  box.oninput = keepDraft;
  box.onkeydown = (event) => {
    if (!isSendKey(event)) return;
    event.preventDefault();
    element.requestSubmit();
  };
  return element;
}
