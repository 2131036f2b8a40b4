// Lays frames out as boxes, and draws those.

import { svg } from "./dom.js";

export const ROW_HEIGHT = 18;
/** The width of a character of a label. */
const CHARACTER = 7.25;
const NARROWEST = 1;
const SHORTEST_LABEL = 3;

/**
 * The boxes of each row, from left to right. Children that are too narrow share one box, so
 * nothing is left out unseen.
 * @param {import("./frames.js").Frames} frames
 * @param {Frame} zoomed
 * @param {{ width: number, side: number, order: (a: Frame, b: Frame) => number }} options
 */
export function layOut(frames, zoomed, { width, side, order }) {
  /** @type {Box[][]} */
  const rows = [];
  for (let frame = /** @type {Frame | null} */ (zoomed); frame; frame = frame.parent) {
    rows[frame.depth] = [{ ...boxOf(frame, 0, width), isOuter: frame !== zoomed }];
  }
  const scale = zoomed.values[side] > 0 ? width / zoomed.values[side] : 0;
  for (let row = zoomed.depth; row < rows.length; row++) {
    const next = [];
    for (const box of rows[row].filter((it) => it.merged === 0)) {
      /** @type {Box} */
      const rest = { ...boxOf(box.frame, box.x, 0), row: row + 1, values: [0, 0] };
      const wide = [];
      for (const child of frames.children(box.frame)) {
        if (child.values[side] * scale >= NARROWEST) {
          wide.push(child);
        } else if (child.values[side] > 0) {
          rest.merged++;
          rest.values[0] += child.values[0];
          rest.values[1] += child.values[1];
        }
      }
      for (const child of wide.sort(order)) {
        next.push(boxOf(child, rest.x, child.values[side] * scale));
        rest.x += child.values[side] * scale;
      }
      rest.width = rest.values[side] * scale;
      if (rest.width >= NARROWEST) next.push(rest);
    }
    if (next.length > 0) rows.push(next);
  }
  return rows;
}

/**
 * @param {Frame} frame
 * @param {number} x
 * @param {number} width
 * @returns {Box}
 */
function boxOf(frame, x, width) {
  return { frame, row: frame.depth, x, width, values: frame.values, merged: 0, isOuter: false };
}

/**
 * Boxes without a label are one path for each colour, so any number of them is quick to draw.
 * @param {Box[][]} rows
 * @param {(box: Box) => number} topOf
 * @param {(box: Box) => string} classOf
 * @param {(box: Box, room: number) => string} labelOf
 */
export function drawBoxes(rows, topOf, classOf, labelOf) {
  const group = svg("g", { class: "boxes" });
  /** @type {Map<string, string>} */
  const outlines = new Map();
  const height = ROW_HEIGHT - 1;
  for (const box of rows.flat()) {
    const [x, y, colour] = [box.x, topOf(box), classOf(box)];
    const width = box.width - Math.min(box.width / 4, 1);
    const room = Math.floor((box.width - 8) / CHARACTER);
    if (room >= SHORTEST_LABEL) {
      const shape = svg("rect", { class: colour, x, y, width, height, rx: 2 });
      const label = svg("text", { x: x + 4, y: y + 12 }, labelOf(box, room));
      group.append(svg("g", { class: box.isOuter ? "outer" : null }, shape, label));
    } else {
      const outline = `M${x.toFixed(1)} ${y}v${height}h${width.toFixed(1)}v-${height}z`;
      outlines.set(colour, (outlines.get(colour) ?? "") + outline);
    }
  }
  for (const [colour, d] of outlines) group.append(svg("path", { class: colour, d }));
  return group;
}
