// All that a session has changed, as one diff for each file. It is worked out on the target.

import { count } from "../lib/amounts.js";
import { api, pathOf } from "../lib/api.js";
import { button, el, fill, keepRows, notice } from "../lib/dom.js";
import { messageOf } from "../lib/forms.js";
import { refresher } from "../lib/refresh.js";
import { fileEntry, filesIn } from "./file-lists.js";

/** @import {Changes, FileChange, Frame} from "../lib/types.js" */

/** A file starts open if its diff is this short, as long as all open ones together are not long. */
const OPEN_LINES = 150;
const ALL_OPEN_LINES = 1000;

/** @param {FileChange[]} changes */
function tally(changes) {
  const diff = changes.map((change) => change.diff ?? "").join("\n");
  const [added, removed] = [/(?:^|\n)\+/g, /(?:^|\n)-/g].map(
    (sign) => diff.match(sign)?.length ?? 0,
  );
  const plus = el("span", "kind added", `+${count(added)}`);
  return el("span", "tally", plus, " ", el("span", "kind removed", `−${count(removed)}`));
}

/** @param {Frame} frame */
export function createNetDiff({ session, signal }) {
  const heading = el("h2", {}, "All changes");
  const list = el("div", { className: "card file-list", hidden: true });
  const remark = el("div", { role: "status" }, el("p", "hint", "Comparing…"));
  /** @type {Map<string, boolean>} */
  const opened = new Map();
  let room = ALL_OPEN_LINES;

  /** @param {FileChange & {id: string}} change */
  function rowOf(change) {
    const entry = fileEntry(change);
    const withheld = el("span", "tally hint", "Content not shown");
    entry.firstElementChild?.append(change.diff ? tally([change]) : withheld);
    if (entry instanceof HTMLDetailsElement) {
      const lines = change.diff?.split("\n").length ?? 0;
      entry.open = opened.get(change.path) ?? lines <= Math.min(OPEN_LINES, room);
      if (entry.open && !opened.has(change.path)) room -= lines;
      entry.addEventListener("toggle", () => opened.set(change.path, entry.open));
    }
    return entry;
  }
  const showRows = keepRows(list, rowOf, (change) => change);

  /** @param {Changes} all */
  function show(all) {
    const { changes, total } = all;
    const sums = total > 0 ? [el("span", "hint", filesIn(all)), tally(changes)] : [];
    fill(heading, ["All changes", ...sums]);
    showRows(changes.map((change) => ({ ...change, id: change.path })));
    list.hidden = total === 0;
    const more = total - changes.length;
    fill(remark, [
      total === 0 && el("p", "hint", "The files are as they were before the session."),
      more > 0 && el("p", "hint", `and ${count(more)} more`),
    ]);
  }

  /** @param {unknown} error */
  function showFailure(error) {
    const said = `The changes cannot be compared. ${messageOf(error)} Each step in the timeline has its own diff.`;
    fill(heading, ["All changes"]);
    list.hidden = true;
    fill(remark, [notice("warning", el("span", {}, said), button("Try again", refresh))]);
  }

  const path = pathOf("sessions", session.id, "changes");
  /** @type {() => Promise<void>} */
  const refresh = refresher(() => api("GET", path).then(show, showFailure), signal);
  return { element: el("section", "net", heading, list, remark), refresh };
}
