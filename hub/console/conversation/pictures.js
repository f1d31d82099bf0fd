// Thumbnails. They are drawn on a canvas, so no URL is ever made of untrusted data, the content
// security policy need not allow one, and the page keeps no picture at its full size.

import { el } from "../lib/dom.js";

/** @import {Picture} from "../lib/types.js" */

/** Twice the largest that is shown, for dense screens. */
const [WIDTH, HEIGHT] = [480, 320];
/** The types that a log may hold, and how each begins in base64. */
const SIGNATURES = new Map([
  ["image/png", "iVBORw0KGg"],
  ["image/jpeg", "/9j/"],
]);

/** A long transcript's pictures are decoded one at a time. */
let decoding = Promise.resolve();

/**
 * @param {string} name
 * @param {() => Blob} read May throw.
 */
export function thumbnail(name, read) {
  const element = el("span", { className: "thumbnail", title: name });
  decoding = decoding.then(async () => {
    try {
      element.append(draw(await createImageBitmap(read()), name));
    } catch {
      element.append(el("span", "hint", `Cannot show ${name}`));
    }
  });
  return element;
}

/**
 * @param {ImageBitmap} bitmap
 * @param {string} name
 */
function draw(bitmap, name) {
  const scale = Math.min(1, WIDTH / bitmap.width, HEIGHT / bitmap.height);
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = el("canvas", { width, height, role: "img", ariaLabel: name });
  const context = canvas.getContext("2d");
  if (context) context.imageSmoothingQuality = "high";
  context?.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return canvas;
}

/**
 * Of a picture in an event. Its stated size is not used.
 * @param {Picture} picture
 */
export function storedThumbnail({ name, media_type: type, data }) {
  return thumbnail(name, () => {
    const signature = SIGNATURES.get(type);
    if (!signature || !data.startsWith(signature)) throw new Error("Not a PNG or a JPEG.");
    const text = atob(data);
    const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
    return new Blob([bytes], { type });
  });
}
