// The kinds of columns that the tables share.

import { html } from "../shared/dom.js";
import { figure, growth, percent } from "../shared/format.js";

/** @typedef {import("./table.js").Column} Column */

/**
 * A bar that is `part` of `whole` long.
 * @param {number} part
 * @param {number} whole
 */
export function shareBar(part, whole) {
  const width = whole > 0 ? Math.max(0, Math.min(100, (100 * part) / whole)) : 0;
  return html("span", { class: "bar" }, html("i", { style: `width: ${width.toFixed(1)}%` }));
}

/**
 * @param {string} key
 * @param {string} heading
 * @param {Float64Array | null} sums They are `null` if they cannot be told for this selection.
 * @param {Unit} unit
 * @returns {Column}
 */
export function amountColumn(key, heading, sums, { unit }) {
  const show = (/** @type {number} */ row) => [sums ? figure(sums[row], unit) : "-"];
  return { key, heading, kind: "number", value: (row) => sums?.[row] ?? null, show };
}

/**
 * Adds each row's share of `whole` to a column of amounts.
 * @param {Column} column
 * @param {number} whole
 * @returns {Column}
 */
export function withShare(column, whole) {
  /** @param {number} row */
  const show = (row) => {
    const part = Number(column.value(row));
    const share = html("span", { class: "share" }, percent(part, whole));
    return [...column.show(row), share, shareBar(part, whole)];
  };
  return { ...column, show };
}

/**
 * The largest changes come first, whichever way they go.
 * @param {string} key
 * @param {string} heading
 * @param {Float64Array[]} sides
 * @param {Unit} unit
 * @returns {Column}
 */
export function changeColumn(key, heading, [after, before], { unit }) {
  const value = (/** @type {number} */ row) => after[row] - before[row];
  /** @param {number} row */
  const show = (row) => {
    const change = value(row);
    if (change === 0) return ["0", html("span", { class: "share wide" })];
    const text = `${change > 0 ? "+" : ""}${figure(change, unit)}`;
    return [
      html("span", { class: change > 0 ? "grew" : "shrank" }, text),
      html("span", { class: "share wide" }, growth(after[row], before[row])),
    ];
  };
  return { key, heading, kind: "number", value, show, rank: (row) => Math.abs(value(row)) };
}
