// The images that wait in the composer: chosen, pasted or dropped.

import { button, el, fill, notice } from "../lib/dom.js";
import { thumbnail } from "./pictures.js";

/** @typedef {{file: File, preview: HTMLElement}} Attachment */

const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
// The Hub's limits. It may cut off an upload that is too large, and then cannot say why.
const MAX_IMAGES = 8;
const MAX_IMAGE_BYTES = 20 << 20;
/** In base64, this fills a body of 32 MiB. */
const MAX_TOTAL_BYTES = 24 << 20;

/**
 * @param {File} file
 * @param {Attachment[]} others
 */
function objectionTo({ type, size }, others) {
  const total = others.reduce((sum, { file }) => sum + file.size, size);
  if (type && !TYPES.includes(type)) return "it is not a PNG, JPEG, GIF or WebP image";
  if (others.length >= MAX_IMAGES) return `a message takes up to ${MAX_IMAGES} images`;
  if (size > MAX_IMAGE_BYTES) return "it is over the limit of 20 MiB";
  if (total > MAX_TOTAL_BYTES) return "a message takes up to 24 MiB of images";
}

/**
 * @param {Attachment[]} attached Those of a draft.
 * @param {(attached: Attachment[]) => void} onChange
 */
export function createAttachments(attached, onChange) {
  const previews = el("div", "pictures attached");
  const refusals = el("div", { className: "stack", role: "status" });
  const chooser = el("input", { type: "file", accept: TYPES.join(), multiple: true, hidden: true });

  function show() {
    const entries = attached.map((each) => {
      const discard = button("×", () => remove([each]));
      discard.ariaLabel = `Remove ${each.file.name}`;
      return el("div", "attachment", each.preview, discard);
    });
    fill(previews, entries);
  }

  /** @param {Attachment[]} latest */
  function change(latest) {
    attached = latest;
    show();
    onChange(attached);
  }

  /** @param {Iterable<File>} files */
  function add(files) {
    const all = [...attached];
    refusals.replaceChildren();
    for (const file of files) {
      const why = objectionTo(file, all);
      if (why) refusals.append(notice("warning", `Cannot attach ${file.name}: ${why}.`));
      else all.push({ file, preview: thumbnail(file.name, () => file) });
    }
    if (all.length > attached.length) change(all);
  }

  /** @param {Attachment[]} gone */
  function remove(gone) {
    refusals.replaceChildren();
    change(attached.filter((each) => !gone.includes(each)));
  }

  chooser.onchange = () => {
    add(chooser.files ?? []);
    // So that the same file can be chosen again.
    chooser.value = "";
  };
  show();
  const opener = button("Attach images", () => chooser.click());
  return { elements: [previews, refusals, chooser], opener, add, remove };
}

/**
 * As the API takes it.
 * @param {Attachment} attachment
 * @returns {Promise<{name: string, data: string}>}
 */
export function encode({ file }) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result).split(",")[1] });
    reader.onerror = () => reject(new Error(`Cannot read ${file.name}. Attach it again.`));
    reader.readAsDataURL(file);
  });
}
