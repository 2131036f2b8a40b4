// Chooses a stretch of time, by dragging over the timeline or with the arrow keys.

import { html } from "../shared/dom.js";
import { stepCount } from "./data.js";

/**
 * @typedef {object} BrushHost
 * @property {(steps: Steps | null, isPassing: boolean) => void} onChoose
 * @property {(steps: Steps | null, event?: PointerEvent) => void} onPoint
 */

export class Brush {
  #before = html("div", { class: "shade before" });
  #after = html("div", { class: "shade after" });
  element = html(
    "div",
    {
      id: "brush",
      tabindex: 0,
      role: "application",
      "aria-label": "Time. Arrow keys move the selection, Shift changes its end, Escape clears it.",
    },
    this.#before,
    this.#after,
  );
  /** @type {Steps | null} */
  #steps = null;
  /**
   * The step in which a drag began.
   * @type {number | null}
   */
  #anchor = null;
  #host;

  /** @param {BrushHost} host */
  constructor(host) {
    this.#host = host;
    const { element } = this;
    element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      element.setPointerCapture(event.pointerId);
      this.#anchor = this.#stepAt(event);
    });
    element.addEventListener("pointermove", (event) => {
      const steps = this.#stepsUntil(event);
      if (this.#anchor !== null) this.show(steps);
      host.onPoint(steps, event);
    });
    element.addEventListener("pointerup", (event) => {
      if (this.#anchor === null) return;
      const steps = this.#stepsUntil(event);
      this.#anchor = null;
      host.onChoose(steps, false);
    });
    element.addEventListener("pointercancel", () => {
      this.#anchor = null;
    });
    element.addEventListener("pointerleave", () => host.onPoint(null));
    element.addEventListener("dblclick", () => host.onChoose(null, false));
    element.addEventListener("keydown", (event) => this.#press(event));
  }

  /** @param {Steps | null} steps */
  show(steps) {
    this.#steps = steps;
    this.element.classList.toggle("has-steps", steps !== null);
    this.#before.style.width = `${(100 * (steps?.start ?? 0)) / stepCount}%`;
    this.#after.style.width = `${100 - (100 * (steps?.end ?? stepCount)) / stepCount}%`;
  }

  /** @param {PointerEvent} event */
  #stepAt(event) {
    const { x, width } = this.element.getBoundingClientRect();
    return within(Math.floor(((event.clientX - x) / width) * stepCount), 0, stepCount - 1);
  }

  /** @param {PointerEvent} event */
  #stepsUntil(event) {
    const step = this.#stepAt(event);
    const anchor = this.#anchor ?? step;
    return { start: Math.min(anchor, step), end: Math.max(anchor, step) + 1 };
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape" && this.#steps) {
      this.#host.onChoose(null, false);
    } else if (!move) {
      return;
    } else if (!this.#steps) {
      const start = move > 0 ? 0 : stepCount - 1;
      this.#host.onChoose({ start, end: start + 1 }, false);
    } else if (event.shiftKey) {
      const { start, end } = this.#steps;
      this.#host.onChoose({ start, end: within(end + move, start + 1, stepCount) }, true);
    } else {
      const length = this.#steps.end - this.#steps.start;
      const start = within(this.#steps.start + move, 0, stepCount - length);
      this.#host.onChoose({ start, end: start + length }, true);
    }
    event.preventDefault();
  }
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function within(value, least, most) {
  return Math.max(least, Math.min(most, value));
}
