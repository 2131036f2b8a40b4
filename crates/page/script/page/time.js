// Stretches of time, written as `--time` takes them.

import { data, stepCount } from "./data.js";

/** @param {number} nanoseconds */
export function seconds(nanoseconds) {
  return `${(nanoseconds / 1e9).toFixed(9).replace(/\.?0+$/, "")}s`;
}

/** @param {Steps} steps */
export function writeSteps({ start, end }) {
  return `${seconds(data.bounds[start])}..${seconds(data.bounds[end])}`;
}

/**
 * The fewest steps that cover a stretch.
 * @param {string} text
 * @returns {Steps | null}
 */
export function readSteps(text) {
  const [from, to] = text.split("..").map((it) => Math.round(Number.parseFloat(it) * 1e9));
  if (!(from < to)) return null;
  let [start, end] = [0, stepCount];
  while (start < stepCount && data.bounds[start + 1] <= from) start++;
  while (end > 0 && data.bounds[end - 1] >= to) end--;
  return start < end ? { start, end } : null;
}
