// The controls and remarks that go with a flame graph.

import { button, html } from "./dom.js";
import { NO_ZOOM } from "./flame.js";
import { amount, counted, percent } from "./format.js";
import { vanished, weightThrough } from "./tree.js";

/** @typedef {import("./address.js").Address} Address */

/**
 * A button for a key that the address has or lacks.
 * @param {Address} address
 * @param {{ key: string, label: string, title: string, clears?: Record<string, null> }} options
 */
export function toggle(address, { key, label, title, clears }) {
  const flip = () => address.set({ [key]: !address.has(key), ...clears });
  return button({ id: key, title, "aria-pressed": false }, flip, label);
}

/**
 * @param {Address} address
 * @param {HTMLElement[]} toggles
 */
export function showToggles(address, ...toggles) {
  for (const element of toggles) {
    element.setAttribute("aria-pressed", String(address.has(element.id)));
  }
}

export class FlameControls {
  search = html("input", {
    id: "search",
    type: "search",
    placeholder: "Search: text or /pattern/",
    "aria-label": "Search",
    spellcheck: false,
  });
  matched = html("span", { id: "matched", role: "status" });
  gone = html("span", { id: "gone" });
  #address;

  /** @param {Address} address */
  constructor(address) {
    this.#address = address;
    this.invert = toggle(address, {
      key: "invert",
      label: "Invert",
      title: "Start from the innermost functions, the heaviest first",
    });
    this.baseline = toggle(address, {
      key: "baseline",
      label: "Baseline",
      title: "Give the frames the widths that they had in the baseline",
    });
    this.reset = button({ id: "reset" }, () => address.set(NO_ZOOM), "Reset zoom");
    this.search.addEventListener("input", () => address.set({ search: this.search.value }, true));
    addEventListener("keydown", (event) => {
      if (event.key === "/" && event.target !== this.search) {
        event.preventDefault();
        this.search.focus();
        this.search.select();
      }
    });
  }

  /** Shows what the address has. */
  followAddress() {
    const search = this.#address.get("search");
    if (this.search.value !== search) this.search.value = search;
    showToggles(this.#address, this.invert, this.baseline);
  }

  /**
   * @param {Scene} scene
   * @param {import("./flame.js").Flame} flame
   */
  show(scene, flame) {
    const { tree, weights, unit } = scene;
    this.reset.disabled = !flame.isZoomed;
    this.baseline.hidden = !weights[1];
    this.matched.textContent = this.search.value ? describeMatches(scene, flame.side) : "";
    const { frames, weight } = weights[1] ? vanished(tree, weights) : { frames: 0, weight: 0 };
    const gone = `Gone since the baseline: ${counted(frames, "frame")}, ${amount(weight, unit)}.`;
    this.gone.textContent = frames > 0 ? `${gone} Baseline shows them.` : "";
  }
}

/**
 * A stack counts once, however many of its frames match and however narrow they are.
 * @param {Scene} scene
 * @param {number} side
 */
function describeMatches({ tree, weights, unit, matches }, side) {
  if (!matches) return "not a valid pattern";
  const found = weightThrough(tree, weights[side], matches);
  const share = percent(found, weights[side].total[0]);
  return `matched ${amount(found, unit)}, ${share}${side === 1 ? " of the baseline" : ""}`;
}
