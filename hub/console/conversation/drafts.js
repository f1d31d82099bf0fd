// Each session's unsent message, kept in this browser. Its id changes only with its content, so
// sending it again after a lost answer cannot double it.

import { randomId } from "../lib/dom.js";

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/**
 * @template Result
 * @param {IDBRequest<Result>} request
 * @returns {Promise<Result>}
 */
function settled(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** Files are too large for `localStorage`. */
async function fileStore() {
  if (!database) {
    const opening = indexedDB.open("simplex");
    opening.onupgradeneeded = () => opening.result.createObjectStore("attachments");
    database = settled(opening);
  }
  return (await database).transaction("attachments", "readwrite").objectStore("attachments");
}

export class Draft {
  id = "";
  text = "";
  fileCount = 0;
  #key;

  /** @param {string} session */
  constructor(session) {
    this.#key = `simplex.draft.${session}`;
    Object.assign(this, JSON.parse(localStorage.getItem(this.#key) ?? "{}"));
  }

  /** @param {string} text */
  keepText(text) {
    Object.assign(this, { id: randomId(), text });
    this.#store();
  }

  /** When the user leaves it, since another tab may have written over it. */
  keepAgain() {
    if (this.text) this.#store();
  }

  #store() {
    try {
      if (this.text || this.fileCount > 0) localStorage.setItem(this.#key, JSON.stringify(this));
      else localStorage.removeItem(this.#key);
    } catch {
      // The browser has no room for it. It can still be sent.
    }
  }

  /** @param {File[]} files */
  async keepFiles(files) {
    this.fileCount = files.length;
    this.keepText(this.text);
    const store = await fileStore();
    await (files.length > 0
      ? settled(store.put(files, this.#key))
      : settled(store.delete(this.#key)));
  }

  discard() {
    this.text = "";
    return this.keepFiles([]);
  }

  /** @returns {Promise<File[]>} */
  async files() {
    return (this.fileCount > 0 && (await settled((await fileStore()).get(this.#key)))) || [];
  }
}
