// Stretches of time, written as `--time` takes them.

import { data, stepCount } from "./data.js";

/** @type {Record<string, number>} */
const NANOSECONDS_IN = { ns: 1, us: 1e3, ms: 1e6, "": 1e9, s: 1e9, m: 60e9, h: 3600e9 };

/** @param {number} nanoseconds */
export function seconds(nanoseconds) {
  return `${(nanoseconds / 1e9).toFixed(9).replace(/\.?0+$/, "")}s`;
}

/** @param {Steps} steps */
export function writeSteps({ start, end }) {
  return `${seconds(data.bounds[start])}..${seconds(data.bounds[end])}`;
}

/**
 * In nanoseconds, or `NaN`.
 * @param {string} text
 * @param {number} open What an end stands for that is left out.
 */
function readTime(text, open) {
  if (text === "") return open;
  const [, number, unit] = /^([\d.]+)([a-z]*)$/.exec(text) ?? [];
  return Math.round(Number(number) * NANOSECONDS_IN[unit]);
}

/**
 * The fewest steps that cover a stretch.
 * @param {string} text
 * @returns {Steps | null}
 */
export function readSteps(text) {
  const [first, last = "?"] = text.split("..");
  const [from, to] = [readTime(first, 0), readTime(last, Infinity)];
  if (!(from < to)) return null;
  let [start, end] = [0, stepCount];
  while (start < stepCount && data.bounds[start + 1] <= from) start++;
  while (end > 0 && data.bounds[end - 1] >= to) end--;
  return start < end ? { start, end } : null;
}
