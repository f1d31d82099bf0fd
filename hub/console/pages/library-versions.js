// Other texts of a library file, beside the one in hand: its earlier ones, and someone else's.

import { ago } from "../lib/amounts.js";
import { api, pathOf } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { Attempts, ask, field, submitButton } from "../lib/forms.js";
import { compare } from "../text/compare.js";
import { diffView } from "../text/diff.js";
import { createFile, fileName, nameInput } from "./library-dialogs.js";

/** @import {Leave, Named} from "./library-dialogs.js" */

const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/**
 * @param {string} label
 * @param {string} old
 * @param {string} now
 */
function comparison(label, old, now) {
  const diff = compare(old, now);
  const view = diff ? diffView(diff) : el("p", "hint", "The two texts are the same.");
  const box = { className: "card comparison", role: "region", ariaLabel: label, tabIndex: 0 };
  return el("div", "field", el("span", "hint", label), el("div", box, view));
}

/**
 * @param {Named} file
 * @param {string} current
 * @param {(text: string) => unknown} restore
 */
export async function askToRestore(file, current, restore) {
  const path = pathOf("configs", "versions", file.kind, file.name);
  /** @type {{versions: {id: number, replaced: string}[]}} */
  const { versions } = await api("GET", path);
  if (versions.length === 0)
    throw new Error("This file has no earlier version. Each save keeps one.");
  const options = versions.map(({ id, replaced }) =>
    el("option", { value: `${id}` }, `Until ${WHEN.format(new Date(replaced))} (${ago(replaced)})`),
  );
  const attempts = new Attempts();
  const select = el("select", { onchange: showChosen }, ...options);
  const [changes, verb] = [el("div"), submitButton("Restore")];
  let text = "";

  async function showChosen() {
    const id = select.value;
    verb.disabled = true;
    const answer = api("GET", `${path}?id=${id}`);
    await answer.catch(Boolean);
    if (id !== select.value) return;
    await attempts.run(async () => {
      ({ text } = await answer);
      fill(changes, [comparison("What restoring it changes", current, text)]);
      verb.disabled = false;
    });
  }

  await showChosen();
  const body = [field("Version", select), changes, attempts.element];
  ask({ title: `Earlier versions of ${fileName(file)}`, body, verb, action: () => restore(text) });
}

/**
 * Whichever the user chooses, both texts stay in the library.
 * @param {Named} file
 * @param {{theirs: string, mine: string, replace: () => unknown, leave: Leave}} conflict
 */
export function askWhoseToKeep(file, { theirs, mine, replace, leave }) {
  const name = nameInput(`${file.name}-mine`);
  const naming = field("Name", name);
  const [over, beside] = [true, false].map((checked) =>
    el("input", { type: "radio", name: "whose", checked, onchange: showNaming }),
  );
  function showNaming() {
    naming.hidden = name.disabled = over.checked;
  }
  showNaming();
  /** @type {(radio: HTMLElement, label: string, about: string) => HTMLElement} */
  const choice = (radio, label, about) =>
    el(
      "label",
      "choice",
      radio,
      el("span", {}, el("strong", {}, label), el("span", "hint", about)),
    );
  const choices = el(
    "fieldset",
    { className: "choices", ariaLabel: "What to do" },
    choice(over, "Replace theirs", "Theirs becomes an earlier version"),
    choice(beside, "Keep both", "Yours becomes a new file"),
  );
  const body = [
    el("p", {}, `${fileName(file)} has changed since you opened it.`),
    comparison("From their text to yours", theirs, mine),
    choices,
    naming,
  ];
  const action = async () =>
    over.checked ? replace() : leave(await createFile({ ...file, name: name.value }, mine));
  return ask({ title: "Someone else saved first", body, verb: "Save mine", action });
}
