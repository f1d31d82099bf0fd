// Asks what to rewind, and shows what that would do before it does it.

import { control } from "../lib/api.js";
import { el, fill, notice } from "../lib/dom.js";
import { ask, messageOf, submitButton } from "../lib/forms.js";
import { exceptions, fileGroup } from "./file-lists.js";

/** @import {Restoration, Restore} from "../lib/types.js" */

/** @type {[Restore, string][]} */
const CHOICES = [
  ["both", "Both"],
  ["files", "Files"],
  ["conversation", "Conversation"],
];

const EFFECTS = {
  both: "The files and the conversation go back to how they were then.",
  files: "The files go back to how they were then. The conversation stays as it is.",
  conversation: "The conversation goes back to how it was then. The files stay as they are.",
};

const NOT_RESTORED = "Ignored files, .git and anything outside the workspace are not restored.";
const AFTERWARDS = "Running jobs are stopped. You can undo a rewind.";

/** The Hub refuses a preview while another is under way, even one of a dialog that has closed. */
let previews = Promise.resolve();

/**
 * @param {string} session
 * @param {{title: string, verb: string, before: number, restore: Restore}} question
 */
export function askToRewind(session, { title, verb, before, restore }) {
  const submit = submitButton(verb);
  const effect = el("p");
  const preview = el("div", { className: "preview", role: "status" });
  const overwrite = el("input", { type: "checkbox" });
  const overwriting = el("label", "choice", overwrite, "Overwrite my own changes too");
  let turn = 0;

  /** @param {Restoration | null} files */
  function show(files) {
    if (!files) return fill(preview, []);
    overwriting.hidden = files.kept.total + files.conflicts.total === 0;
    overwrite.onchange = () => show(files);
    fill(preview, [
      fileGroup("To be restored", files.restored, "restored") ||
        (!overwrite.checked && el("p", "hint", "No file is to be restored.")),
      ...exceptions(files, overwrite.checked),
      el("p", "hint", NOT_RESTORED),
    ]);
  }

  /** @param {Restore} chosen */
  function choose(chosen) {
    const own = ++turn;
    restore = chosen;
    effect.textContent = `${EFFECTS[restore]} ${AFTERWARDS}`;
    submit.disabled = true;
    overwrite.checked = false;
    overwriting.hidden = true;
    fill(preview, [el("p", "hint", "Working out what would change…")]);
    previews = previews.then(async () => {
      if (own !== turn) return;
      try {
        const { files } = await control(session, "rewind", { before, restore, preview: true });
        if (own !== turn) return;
        show(files);
        submit.disabled = false;
      } catch (error) {
        if (own === turn) fill(preview, [notice("error", messageOf(error))]);
      }
    });
  }

  const choices = CHOICES.map(([value, label]) => {
    const radio = el("input", { type: "radio", name: "restore", checked: value === restore });
    radio.onchange = () => choose(value);
    return el("label", "choice", radio, label);
  });
  const legend = el("legend", {}, "What goes back");
  const group = el("fieldset", "restore", legend, el("div", "actions", ...choices));
  const action = () =>
    control(session, "rewind", { before, restore, overwrite: overwrite.checked });
  choose(restore);
  return ask({ title, body: [group, effect, preview, overwriting], verb: submit, action });
}
