// The view lives in the address, so a reload, the Back button and a colleague all see the same.

/** @typedef {Record<string, string | string[] | boolean | null>} Changes */

export class Address {
  #parameters = new URLSearchParams(location.hash.slice(1));
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    addEventListener("popstate", () => {
      this.#parameters = new URLSearchParams(location.hash.slice(1));
      onChange();
    });
  }

  /** @param {string} key */
  get(key) {
    return this.#parameters.get(key) ?? "";
  }

  /** @param {string} key */
  all(key) {
    return this.#parameters.getAll(key);
  }

  /** @param {string} key */
  has(key) {
    return this.#parameters.has(key);
  }

  /**
   * @param {Changes} changes
   * @param {boolean} isPassing It is one of many steps, which Back should not go through.
   */
  set(changes, isPassing = false) {
    for (const [key, change] of Object.entries(changes)) {
      this.#parameters.delete(key);
      for (const value of [change].flat()) {
        if (value) this.#parameters.append(key, value === true ? "1" : value);
      }
    }
    const fragment = `#${this.#parameters}`;
    if (isPassing) history.replaceState(null, "", fragment);
    else if (fragment !== (location.hash || "#")) history.pushState(null, "", fragment);
    this.#onChange();
  }
}

/**
 * A short stand-in for a long name. Unlike a position, it holds when the file is written anew.
 * @param {string} name
 */
export function digest(name) {
  let [high, low] = [17, 29];
  for (let at = 0; at < name.length; at++) {
    high = Math.imul(high ^ name.charCodeAt(at), 0x01000193);
    low = Math.imul(low + name.charCodeAt(at), 0x2c1b3c6d) ^ (low >>> 15);
  }
  return ((high >>> 8) * 2 ** 22 + (low >>> 10)).toString(36);
}
