// Lists of changed files, each with its diff: what a step did, and what a rewind does.

import { count } from "../lib/amounts.js";
import { el, notice } from "../lib/dom.js";
import { diffView } from "../text/diff.js";
import { exact } from "../text/plain.js";

/** @import {Changes, FileChange, Restoration} from "../lib/types.js" */

const KINDS = { added: "Added", removed: "Removed", modified: "Modified" };

/** @param {Changes} changes */
export function filesIn({ total }) {
  return total === 1 ? "1 file" : `${count(total)} files`;
}

/**
 * A long session has many diffs, so each is drawn only when it is opened.
 * @param {Partial<FileChange> & {path: string}} change
 */
export function fileEntry({ path, kind, diff }) {
  const label = [
    el("code", "subject", exact(path)),
    kind && el("span", `kind ${kind}`, KINDS[kind]),
  ];
  if (!diff) return el("div", "file", el("div", "bare", ...label));
  const entry = el("details", "file", el("summary", {}, ...label));
  entry.addEventListener("toggle", () => entry.append(diffView(diff)), { once: true });
  return entry;
}

/**
 * @param {Changes} changes
 * @param {boolean} [areUntouched] Then only their paths show, and not what would have happened.
 */
function fileList({ changes, total }, areUntouched) {
  const entries = changes.map((change) => fileEntry(areUntouched ? { path: change.path } : change));
  const more = total - changes.length;
  const rest = more > 0 && el("p", "hint bare", `and ${count(more)} more`);
  return el("div", "card file-list", ...entries, rest);
}

/** @param {Changes} changes */
export function changesFold(changes) {
  const label = el("summary", {}, `${filesIn(changes)} changed`);
  return el("details", "changes", label, fileList(changes));
}

/**
 * Nothing, if there are no such files.
 * @param {string} title
 * @param {Changes} changes
 * @param {"restored" | "lost" | "untouched"} fate
 */
export function fileGroup(title, changes, fate) {
  const heading = el("h3", {}, `${title}: ${filesIn(changes)}`);
  const properties = { className: `file-group ${fate}`, ariaLabel: title };
  const list = fileList(changes, fate === "untouched");
  return changes.total > 0 && el("section", properties, heading, list);
}

/**
 * What a rewind does not put back, or not unasked.
 * @param {Restoration} restoration
 * @param {boolean} [overwrites] The user's own edits.
 */
export function exceptions({ kept, conflicts, skipped, failed }, overwrites) {
  const verb = overwrites ? "Overwritten" : "Kept";
  const fate = overwrites ? "lost" : "untouched";
  return [
    fileGroup(`${verb}, changed by you`, kept, fate),
    fileGroup(`${verb}, changed by you and the agent`, conflicts, fate),
    fileGroup("Skipped, for want of a copy", skipped, "untouched"),
    ...failed.map((why) => notice("error", el("span", {}, exact(`Could not restore ${why}`)))),
  ];
}
