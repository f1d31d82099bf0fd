// The images and other files that wait in the composer: chosen, pasted or dropped.

import { el, fill, iconButton, notice } from "../lib/dom.js";
import { thumbnail } from "./pictures.js";
import { fileChip } from "./requests.js";

/** @typedef {{file: File, preview: HTMLElement}} Attachment */

const IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
// The Hub's limits. It may cut off an upload that is too large, and then cannot say why.
const MAX_OF_A_KIND = 8;
const MAX_IMAGE_BYTES = 20 << 20;
const MAX_FILE_BYTES = 16 << 20;
/** In base64, this fills a body of 32 MiB. */
const MAX_TOTAL_BYTES = 24 << 20;

/** @param {File} file */
const isImage = (file) => IMAGES.includes(file.type);
/** @param {File[]} files */
const sizeOf = (files) => files.reduce((sum, { size }) => sum + size, 0);

/**
 * @param {File} file
 * @param {File[]} others
 */
function objectionTo(file, others) {
  const alike = others.filter((other) => isImage(other) === isImage(file));
  const kind = isImage(file) ? "images" : "files";
  if (alike.length >= MAX_OF_A_KIND) return `a message takes up to ${MAX_OF_A_KIND} ${kind}`;
  if (isImage(file) && file.size > MAX_IMAGE_BYTES) return "it is over the limit of 20 MiB";
  if (!isImage(file) && sizeOf([file, ...alike]) > MAX_FILE_BYTES)
    return "a message takes up to 16 MiB of files";
  if (!isImage(file) && alike.some(({ name }) => name === file.name))
    return "another has the same name";
  if (sizeOf([file, ...others]) > MAX_TOTAL_BYTES) return "a message takes up to 24 MiB in all";
}

/** @param {(files: File[]) => void} onChange */
export function createAttachments(onChange) {
  /** @type {Attachment[]} */
  let attached = [];
  const previews = el("div", "pictures attached");
  const refusals = el("div", { className: "stack", role: "status" });
  const chooser = el("input", { type: "file", multiple: true, hidden: true });
  const files = () => attached.map(({ file }) => file);

  function show() {
    const entries = attached.map((each) => {
      const discard = iconButton(`Remove ${each.file.name}`, "close", () => remove([each]));
      return el("div", "attachment", each.preview, discard);
    });
    fill(previews, entries);
  }

  /** @param {Iterable<File>} more */
  function restore(more) {
    refusals.replaceChildren();
    for (const file of more) {
      const why = objectionTo(file, files());
      const preview = () =>
        isImage(file) ? thumbnail(file.name, () => file) : fileChip(file.name);
      if (why) refusals.append(notice("warning", `Cannot attach ${file.name}: ${why}.`));
      else attached = [...attached, { file, preview: preview() }];
    }
    show();
  }

  /** @param {Iterable<File>} more */
  function add(more) {
    const before = attached;
    restore(more);
    if (attached !== before) onChange(files());
  }

  /** @param {Attachment[]} gone */
  function remove(gone) {
    refusals.replaceChildren();
    if (gone.length === 0) return;
    attached = attached.filter((each) => !gone.includes(each));
    show();
    onChange(files());
  }

  chooser.onchange = () => {
    add(chooser.files ?? []);
    // So that the same file can be chosen again.
    chooser.value = "";
  };
  const opener = iconButton("Attach files", "clip", () => chooser.click());
  return {
    elements: [previews, refusals, chooser],
    opener,
    all: () => attached,
    add,
    restore,
    remove,
  };
}

/**
 * @param {File} file
 * @returns {Promise<{name: string, data: string}>}
 */
function encodeOne(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, data: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`Cannot read ${file.name}. Attach it again.`));
    reader.readAsDataURL(file);
  });
}

/**
 * As the API takes them.
 * @param {Attachment[]} attached
 */
export async function encode(attached) {
  const all = attached.map(({ file }) => file);
  const those = (/** @type {boolean} */ areImages) =>
    Promise.all(all.filter((file) => isImage(file) === areImages).map(encodeOne));
  return { images: await those(true), files: await those(false) };
}
