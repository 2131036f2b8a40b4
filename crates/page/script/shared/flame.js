// A flame graph that follows the address, for the pointer and for the keyboard.

import { drawBoxes, layOut, ROW_HEIGHT } from "./boxes.js";
import { html, replaceContent, svg } from "./dom.js";
import { amount, counted, growth, percent } from "./format.js";
import { Frames, pathTo } from "./frames.js";
import { briefName, clipped, fittedName } from "./names.js";

/**
 * @typedef {object} FlameHost
 * @property {import("./address.js").Address} address
 * @property {Names} names
 * @property {(item: number) => string} idOf Names a function in the address.
 * @property {(item: number) => string} colourOf
 * @property {boolean} growsUp The root is at the bottom, unless the graph is inverted.
 * @property {(item: number) => import("./address.js").Changes} [onPick] What else a click changes.
 */

/** Where the address keeps the zoom of the upright graph, and of the inverted one. */
const ZOOM_KEYS = ["zoom", "inverted-zoom"];
export const NO_ZOOM = Object.fromEntries(ZOOM_KEYS.map((key) => [key, null]));
const KEY_HINT = "Click a frame to zoom. Arrow keys move, Enter zooms, Escape zooms out.";

export class Flame {
  #picture = svg("svg", { height: 0, "aria-hidden": true });
  #cursorShape = svg("rect", { class: "cursor", height: ROW_HEIGHT - 1, rx: 2 });
  /** The graph. It scrolls by itself, from the end that has the root. */
  pane = html("div", { id: "flame", tabindex: 0, role: "application" }, this.#picture);
  /** Says what the pointer or the keyboard is on. */
  readout = html("div", { id: "readout", "aria-live": "polite" });
  /** @type {Box[][]} */
  #rows = [];
  /** @type {Box | undefined} */
  #cursor;
  /** @type {{ scene: Scene, frames: Frames, zoomed: Frame, rootLabel: string } | undefined} */
  #shown;
  #host;
  #width = 0;

  /** @param {FlameHost} host */
  constructor(host) {
    this.#host = host;
    const { pane } = this;
    pane.setAttribute("aria-label", `Flame graph. ${KEY_HINT}`);
    pane.addEventListener("mousemove", (event) => this.#point(this.#boxAt(event)));
    pane.addEventListener("mouseleave", () => this.#point(undefined));
    pane.addEventListener("click", (event) => this.#pick(this.#boxAt(event)));
    pane.addEventListener("keydown", (event) => this.#press(event));
    pane.addEventListener("focus", () => this.#point(this.#cursor ?? this.#zoomedBox));
    pane.addEventListener("blur", () => this.#point(undefined));
    new ResizeObserver(() => {
      if (pane.clientWidth !== this.#width) this.#draw();
    }).observe(pane);
  }

  /** Whose widths the boxes have: 0, or 1 for the baseline's. */
  get side() {
    return this.#host.address.has("baseline") && this.#shown?.scene.weights[1] ? 1 : 0;
  }

  get isZoomed() {
    return ZOOM_KEYS.some((key) => this.#host.address.has(key));
  }

  get #growsUp() {
    return this.#host.growsUp && !this.#shown?.frames.isInverted;
  }

  get #zoomedBox() {
    return this.#rows[this.#shown?.zoomed.depth ?? 0]?.[0];
  }

  /**
   * The zoom of the other direction stays, as a filter on the stacks.
   * @param {Scene} scene
   */
  show(scene) {
    const { address, idOf, names } = this.#host;
    const isInverted = address.has("invert");
    /** @param {Frames} frames */
    const zoomIn = (frames) => {
      const path = address.get(ZOOM_KEYS[Number(frames.isInverted)]);
      return (path && frames.find(path.split("."), idOf)) || frames.root;
    };
    const other = new Frames(scene.tree, scene.weights, !isInverted);
    const within = zoomIn(other);
    const weights = within.parent ? other.weightsWithin(within) : scene.weights;
    const frames = new Frames(scene.tree, weights, isInverted);
    let rootLabel = "all";
    if (within.parent) {
      const path = pathTo(within).map((item) => briefName(names, item));
      rootLabel = isInverted ? `all under ${path.at(-1)}` : `all that ends in ${path.join(" ← ")}`;
    }
    const before = this.#shown;
    this.#shown = { scene, frames, zoomed: zoomIn(frames), rootLabel };
    this.pane.classList.toggle("grows-up", this.#growsUp);
    this.#draw();
    if (before?.frames.isInverted !== isInverted) this.pane.scrollTop = 0;
    if (before?.zoomed.depth !== this.#shown.zoomed.depth) this.#reveal(this.#zoomedBox, 6);
  }

  #draw() {
    if (!this.#shown) return;
    const { frames, zoomed } = this.#shown;
    const [{ whole }, side] = [this.#host.names, this.side];
    /** @type {(a: Frame, b: Frame) => number} */
    const byName = (a, b) => (whole[a.item] < whole[b.item] ? -1 : 1);
    /** @type {typeof byName} */
    const byWeight = (a, b) => b.values[side] - a.values[side] || byName(a, b);
    this.#width = this.pane.clientWidth;
    const order = frames.isInverted ? byWeight : byName;
    this.#rows = layOut(frames, zoomed, { width: this.#width, side, order });
    const boxes = drawBoxes(
      this.#rows,
      (box) => this.#topOf(box),
      (box) => this.#classOf(box),
      (box, room) => this.#labelOf(box, room),
    );
    this.#picture.setAttribute("height", String(this.#rows.length * ROW_HEIGHT));
    this.#picture.replaceChildren(boxes, this.#cursorShape);
    this.#point(document.activeElement === this.pane ? this.#zoomedBox : undefined);
  }

  /** @param {Box} box */
  #topOf({ row }) {
    return ROW_HEIGHT * (this.#growsUp ? this.#rows.length - 1 - row : row);
  }

  /** @param {Box} box */
  #classOf({ frame, merged, values: [after, before] }) {
    const scene = this.#shown?.scene;
    if (merged > 0) return "plain";
    if (scene?.matches?.[frame.item]) return "match";
    if (scene?.weights[1]) {
      return `d${Math.round(5 + (5 * (after - before)) / Math.max(after, before, 1))}`;
    }
    if (!frame.parent) return "plain";
    return !scene?.matches && frame.item === scene?.chosen
      ? "match"
      : this.#host.colourOf(frame.item);
  }

  /**
   * @param {Box} box
   * @param {number} room
   */
  #labelOf({ frame, merged }, room) {
    if (merged > 0) return clipped(counted(merged, "narrow frame"), room);
    if (!frame.parent) return clipped(this.#shown?.rootLabel ?? "", room);
    return fittedName(this.#host.names, frame.item, room);
  }

  /** @param {MouseEvent} event */
  #boxAt(event) {
    const corner = this.#picture.getBoundingClientRect();
    const [x, line] = [
      event.clientX - corner.x,
      Math.floor((event.clientY - corner.y) / ROW_HEIGHT),
    ];
    const row = this.#rows[this.#growsUp ? this.#rows.length - 1 - line : line];
    return row?.find((box) => box.x <= x && x < box.x + box.width);
  }

  /** @param {Box | undefined} box */
  #point(box) {
    if (box && box === this.#cursor) return;
    this.#cursor = box;
    this.pane.classList.toggle("is-pointing", Boolean(box));
    if (!box || !this.#shown) {
      replaceContent(this.readout, html("div", { class: "hint" }, KEY_HINT));
      this.pane.removeAttribute("title");
      return;
    }
    for (const [name, value] of Object.entries({
      x: box.x,
      y: this.#topOf(box),
      width: box.width,
    })) {
      this.#cursorShape.setAttribute(name, String(value));
    }
    const { names } = this.#host;
    const isFunction = box.merged === 0 && box.frame.parent;
    const brief = isFunction ? briefName(names, box.frame.item) : this.#labelOf(box, Infinity);
    const whole = isFunction ? names.whole[box.frame.item] : brief;
    const figures = html("b", {}, describeBox(box, this.#shown.scene));
    replaceContent(
      this.readout,
      html("div", {}, figures, " ", html("code", {}, brief)),
      whole === brief ? null : html("code", { class: "whole" }, whole),
    );
    this.pane.title = whole;
  }

  /** @param {Box | undefined} box */
  #pick(box) {
    if (!box || !this.#shown) return;
    const { address, idOf, onPick } = this.#host;
    const key = ZOOM_KEYS[Number(this.#shown.frames.isInverted)];
    const more = box.frame.parent ? onPick?.(box.frame.item) : {};
    address.set({ [key]: pathTo(box.frame).map(idOf).join("."), ...more });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const box = this.#cursor ?? this.#zoomedBox;
    const row = this.#rows[box.row];
    const middle = box.x + box.width / 2;
    /** @type {(outer: Box, x: number) => boolean} */
    const holds = (outer, x) => outer.x <= x && x <= outer.x + outer.width;
    const parent = this.#rows[box.row - 1]?.find((it) => holds(it, middle));
    const children = this.#rows[box.row + 1]?.filter((it) => holds(box, it.x + it.width / 2));
    const child = children?.sort((a, b) => b.width - a.width)[0];
    /** @type {Record<string, Box | undefined>} */
    const moves = {
      ArrowLeft: row[row.indexOf(box) - 1],
      ArrowRight: row[row.indexOf(box) + 1],
      ArrowUp: this.#growsUp ? child : parent,
      ArrowDown: this.#growsUp ? parent : child,
    };
    if (event.key in moves) {
      this.#point(moves[event.key] ?? box);
      this.#reveal(this.#cursor, 0);
    } else if (event.key === "Enter" || event.key === " ") {
      this.#pick(box);
    } else if (event.key === "Escape" && this.isZoomed) {
      this.#host.address.set(NO_ZOOM);
    } else {
      return;
    }
    event.preventDefault();
  }

  /**
   * Scrolls until a box is in view, and with it some of the rows that it leads to.
   * @param {Box | undefined} box
   * @param {number} rowsBeyond
   */
  #reveal(box, rowsBeyond) {
    if (!box) return;
    for (const row of [box.row + rowsBeyond, box.row]) {
      const top = this.#picture.getBoundingClientRect().y + this.#topOf({ ...box, row });
      const view = this.pane.getBoundingClientRect();
      this.pane.scrollTop += Math.min(top - view.top, Math.max(top + ROW_HEIGHT - view.bottom, 0));
    }
  }
}

/**
 * Shares are of the whole scene, whatever the zoom.
 * @param {Box} box
 * @param {Scene} scene
 */
function describeBox({ values: [after, before] }, { weights, unit }) {
  const share = `${amount(after, unit)}, ${percent(after, weights[0].total[0])}`;
  if (!weights[1]) return share;
  return `${share}; ${amount(before, unit)} in the baseline, ${growth(after, before)}`;
}
