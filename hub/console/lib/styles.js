// Style sheets that only some pages need.

import { el } from "./dom.js";

/** @type {Map<string, Promise<unknown>>} */
const fetched = new Map();

/**
 * Resolves as `module` does, once the sheet applies too.
 * @template Module
 * @param {string} name
 * @param {Promise<Module>} module
 */
export async function styled(name, module) {
  if (!fetched.has(name)) {
    const sheet = el("link", { rel: "stylesheet", href: `styles/${name}.css` });
    const settled = new Promise((resolve) =>
      Object.assign(sheet, { onload: resolve, onerror: resolve }),
    );
    fetched.set(name, settled);
    document.head.append(sheet);
  }
  await fetched.get(name);
  return module;
}
