// The timeline's lanes: what each thread, lock or holder had in each step of time.

import { svg } from "../shared/dom.js";
import { nodesThrough } from "../shared/tree.js";
import { data, dimensionNamed, stepCount } from "./data.js";

/** @typedef {import("./selection.js").Selection} Selection */
/**
 * How bars are divided: the class of each part from the bottom up, and the part of each row.
 * @typedef {{ classes: string[], partOf: (row: number) => number }} Parts
 */

/** In percent of a lane, so that the least amount still shows. */
const LEAST_HEIGHT = 6;

export const STATES = ["running", "runnable", "blocked", "off-cpu"];

/**
 * Divides bars by whether stacks pass through a marked function, or else by the threads' states.
 * @param {Selection} selection
 * @param {Uint8Array | null} marks
 * @returns {Parts}
 */
export function partsOf(selection, marks) {
  const rows = selection.sides[0];
  if (marks) {
    const { tree } = selection.calls;
    const isThrough = nodesThrough(tree, marks);
    const partOf = (/** @type {number} */ row) => 1 - isThrough[tree.nodeOfStack[rows.stack[row]]];
    return { classes: ["marked", "unmarked"], partOf };
  }
  const state = dimensionNamed("state");
  if (!selection.uses(state)) return { classes: ["all"], partOf: () => 0 };
  const parts = data.dimensions[state].values.map((name) => Math.max(STATES.indexOf(name), 0));
  return { classes: STATES, partOf: (row) => parts[rows.keys[state][row]] };
}

/**
 * For each of some values of a dimension: its parts, each with a sum for every step. Dimension -1
 * has the single value 0, for all rows.
 * @param {Selection} selection
 * @param {{ measure: Measure, parts: Parts, dimension: number, values: number[] }} options
 */
export function laneSums(selection, { measure, parts, dimension, values }) {
  const rows = selection.sides[0];
  const amounts = rows.values[selection.event.measures.indexOf(measure)];
  const keys = rows.keys[dimension] ?? [];
  const newLane = () => parts.classes.map(() => new Float64Array(stepCount));
  const lanes = new Map(values.map((value) => [value, newLane()]));
  const isLevel = measure.timing === "level";
  selection.eachRow(rows, dimension, (row) => {
    const lane = lanes.get(keys[row] ?? 0);
    // What a level holds from before the first step has no time.
    const step = isLevel ? Math.max(rows.step[row], 0) : rows.step[row];
    if (lane && step >= 0) lane[parts.partOf(row)][step] += amounts[row];
  });
  if (isLevel) {
    for (const sums of [...lanes.values()].flat()) {
      for (let step = 1; step < stepCount; step++) sums[step] += sums[step - 1];
    }
  }
  return [...lanes.values()];
}

/**
 * @param {Float64Array[]} lane
 * @param {number} step
 */
export function sumAt(lane, step) {
  return lane.reduce((sum, part) => sum + part[step], 0);
}

/** @param {Float64Array[][]} lanes */
export function highest(lanes) {
  let most = 0;
  for (const lane of lanes) {
    for (let step = 0; step < stepCount; step++) most = Math.max(most, sumAt(lane, step));
  }
  return most;
}

/**
 * Bars that stretch to any size, and reach the top at `most`.
 * @param {Float64Array[]} lane
 * @param {{ classes: string[], most: number, isLevel: boolean }} options
 */
export function drawLane(lane, { classes, most, isLevel }) {
  const width = isLevel || stepCount > 200 ? 1 : 0.86;
  const tops = new Float64Array(stepCount).fill(100);
  const paths = lane.map((sums, part) => {
    let d = "";
    for (let step = 0; step < stepCount; step++) {
      if (sums[step] <= 0) continue;
      const height = Math.max((100 * sums[step]) / most, tops[step] === 100 ? LEAST_HEIGHT : 0);
      d += `M${step} ${tops[step].toFixed(1)}h${width}v${(-height).toFixed(1)}h-${width}z`;
      tops[step] -= height;
    }
    return svg("path", { class: classes[part], d });
  });
  const attributes = { viewBox: `0 0 ${stepCount} 100`, preserveAspectRatio: "none" };
  return svg("svg", { ...attributes, class: isLevel ? "level" : null }, ...paths);
}
