// The rows that the address selects, and their sums. Every number on the page comes from here.

import { sumByItem, weigh } from "../shared/tree.js";
import { data, stepCount, treeOf } from "./data.js";
import { readSteps } from "./time.js";

/** @typedef {import("../shared/address.js").Address} Address */

/**
 * What a selection depends on.
 * @param {Address} address
 */
export function selectionKey(address) {
  const keys = ["event", "value", "time", "own", ...data.dimensions.map((it) => it.key)];
  return keys.map((key) => address.all(key).join("\n"));
}

export class Selection {
  /** @type {{ tree: Tree, weights: Weights[], functions: Weights[] } | undefined} */
  #calls;

  /** @param {Address} address */
  constructor(address) {
    this.event = data.events.find((it) => it.name === address.get("event")) ?? data.events[0];
    const { measures, sides } = this.event;
    this.measure = measures.find((it) => it.key === address.get("value")) ?? measures[0];
    this.hasTimes = stepCount > 0 && sides[0].hasTimes;
    const isDivisible = this.hasTimes && this.measure.timing !== "whole";
    this.steps = isDivisible ? readSteps(address.get("time")) : null;
    /** A baseline without times has nothing to compare a part of the run with. */
    this.sides = sides.filter((rows) => rows.hasTimes || !this.steps);
    this.onlyOwn = address.has("own");
    /** For each dimension that is filtered, 1 for each value that is kept. */
    this.filters = data.dimensions.map(({ key, values }) => {
      const chosen = address.all(key);
      return chosen.length ? Uint8Array.from(values, (it) => Number(chosen.includes(it))) : null;
    });
  }

  /**
   * Visits the rows that the filters keep, at any time.
   * @param {Rows} rows
   * @param {number} unfiltered A dimension whose filter is left off, or -1.
   * @param {(row: number) => void} visit
   */
  eachRow(rows, unfiltered, visit) {
    const tests = this.filters.flatMap((isKept, dimension) =>
      isKept && dimension !== unfiltered ? [{ isKept, keys: rows.keys[dimension] }] : [],
    );
    for (let row = 0; row < rows.step.length; row++) {
      let passes = 1;
      for (const { isKept, keys } of tests) passes &= isKept[keys[row] ?? 0];
      if (passes) visit(row);
    }
  }

  /**
   * The selected sum of a measure for each value of a column.
   * @param {Rows} rows
   * @param {Measure} measure
   * @param {{ column: number[], size: number, unfiltered?: number }} grouping
   */
  #sumBy(rows, measure, { column, size, unfiltered = -1 }) {
    const values = rows.values[this.event.measures.indexOf(measure)];
    const start = this.steps && measure.timing === "flow" ? this.steps.start : 0;
    const end = this.steps ? this.steps.end : Infinity;
    const sums = new Float64Array(size);
    this.eachRow(rows, unfiltered, (row) => {
      const step = rows.step[row];
      if (step < 0 || (start <= step && step < end)) sums[column[row] ?? 0] += values[row];
    });
    return sums;
  }

  /**
   * Whether a measure can be told for the selected time.
   * @param {Measure} measure
   */
  knows(measure) {
    return !this.steps || measure.timing !== "whole";
  }

  /** The sum of a measure on one side. */
  total(measure = this.measure, side = 0) {
    return this.#sumBy(this.sides[side], measure, { column: [], size: 1 })[0];
  }

  /** The same without the filters, and over the whole run. */
  get unselectedTotal() {
    const values = this.sides[0].values[this.event.measures.indexOf(this.measure)];
    return values.reduce((sum, value) => sum + value, 0);
  }

  /**
   * A dimension's own filter is left off, so that its other values can still be chosen.
   * @param {number} dimension
   */
  byDimension(dimension, measure = this.measure, side = 0) {
    const [rows, size] = [this.sides[side], data.dimensions[dimension].values.length];
    return this.#sumBy(rows, measure, {
      column: rows.keys[dimension],
      size,
      unfiltered: dimension,
    });
  }

  /**
   * @param {Tree} tree
   * @param {Rows} rows
   */
  weightsIn(tree, rows = this.sides[0]) {
    const size = tree.nodeOfStack.length;
    return weigh(tree, this.#sumBy(rows, this.measure, { column: rows.stack, size }));
  }

  /** The tree of functions, with each side's weights by node and by function. */
  get calls() {
    if (!this.#calls) {
      const tree = treeOf("functions", this.onlyOwn);
      const weights = this.sides.map((rows) => this.weightsIn(tree, rows));
      const functions = weights.map((side) => sumByItem(tree, side, data.functions.whole.length));
      this.#calls = { tree, weights, functions };
    }
    return this.#calls;
  }

  /**
   * Whether any row of this event has a value in a dimension.
   * @param {number} dimension
   */
  uses(dimension) {
    return this.event.sides.some((rows) => rows.keys[dimension]?.length > 0);
  }
}

/**
 * Keeps only one value of a dimension, or all of them if that was so already. With Shift or Ctrl,
 * it adds the value to those that are kept, or takes it out.
 * @param {Address} address
 * @param {number} dimension
 * @param {number} value
 * @param {MouseEvent} event
 */
export function chooseValue(address, dimension, value, event) {
  const { key, values } = data.dimensions[dimension];
  const chosen = address.all(key);
  const others = chosen.filter((it) => it !== values[value]);
  if (event.shiftKey || event.ctrlKey || event.metaKey) {
    address.set({ [key]: others.length < chosen.length ? others : [...chosen, values[value]] });
  } else {
    address.set({ [key]: chosen.length === 1 && others.length === 0 ? null : values[value] });
  }
}

/**
 * The positions of the sums that are not 0, the largest first.
 * @param {Float64Array} sums
 */
export function ranked(sums) {
  const positions = [];
  for (let at = 0; at < sums.length; at++) if (sums[at] !== 0) positions.push(at);
  return positions.sort((a, b) => sums[b] - sums[a]);
}
