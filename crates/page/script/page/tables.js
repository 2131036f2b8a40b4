// The tabs below the graph: functions, each dimension, and the tool's own report.

import { button, html, replaceContent } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { briefName, nameTest } from "../shared/names.js";
import { amountColumn, changeColumn, withShare } from "./columns.js";
import { data, fileName, functionId, hasStacks, imageOf } from "./data.js";
import { chooseValue } from "./selection.js";
import { drawTable } from "./table.js";

/** @typedef {import("../shared/address.js").Address} Address */
/** @typedef {import("./selection.js").Selection} Selection */
/** @typedef {import("./table.js").Column} Column */

/**
 * @param {HTMLElement} card
 * @param {Address} address
 * @param {Selection | null} selection
 * @param {Uint8Array | null} matches
 */
export function showTables(card, address, selection, matches) {
  /** @type {{ key: string, heading: string, draw: () => HTMLElement }[]} */
  const tabs = [];
  if (selection && hasStacks) {
    const draw = () => functionTable(address, selection, matches);
    tabs.push({ key: "function", heading: "Functions", draw });
  }
  data.dimensions.forEach(({ key, heading }, dimension) => {
    if (!selection?.uses(dimension)) return;
    tabs.push({ key, heading, draw: () => dimensionTable(address, selection, dimension) });
  });
  if (data.reports.length > 0) {
    const hint = "This is the command's own report, so it ignores the selection.";
    const draw = () => {
      const reports = data.reports.map((it) => reportTable(address, it));
      return html("div", {}, selection && html("p", { class: "hint" }, hint), ...reports);
    };
    tabs.push({ key: "report", heading: "Report", draw });
  }
  const named = (/** @type {string | null} */ key) => tabs.find((tab) => tab.key === key);
  const open = named(address.get("tab")) ?? named(data.firstTab) ?? tabs[0];
  const buttons = tabs.map(({ key, heading }) =>
    button(
      { id: `tab-${key}`, "aria-pressed": key === open.key, "data-focus": `tab ${key}` },
      () => address.set({ tab: key, sort: null, rows: null }),
      heading,
    ),
  );
  const bar = html("nav", { class: "tabs", "aria-label": "Tables" }, ...buttons);
  replaceContent(card, bar, open ? open.draw() : html("p", { class: "hint" }, "There is no data."));
}

/**
 * A function's brief name, marked if it is the user's own.
 * @param {number} item
 */
export function functionLabel(item) {
  const mark = html("i", { class: data.functions.isOwn[item] ? "dot own" : "dot other" });
  return [mark, html("code", {}, briefName(data.functions, item))];
}

/**
 * @param {Address} address
 * @param {Selection} selection
 * @param {Uint8Array | null} matches
 */
function functionTable(address, selection, matches) {
  const { functions, weights } = selection.calls;
  const [[after, before], { measure }, whole] = [functions, selection, weights[0].total[0]];
  const isWhole = address.get("search") === "";
  const rows = [];
  for (let item = 0; item < after.total.length; item++) {
    if ((after.total[item] || before?.total[item]) && (isWhole || matches?.[item])) rows.push(item);
  }
  const self = amountColumn("self", "Self", after.self, measure);
  const total = amountColumn("total", "Total", after.total, measure);
  /** @type {Column[]} */
  const columns = before
    ? [
        self,
        changeColumn("change", "Change", [after.self, before.self], measure),
        total,
        changeColumn("total-change", "Change", [after.total, before.total], measure),
      ]
    : [withShare(self, whole), withShare(total, whole)];
  columns.push(
    {
      key: "function",
      heading: "Function",
      kind: "name",
      value: (item) => data.functions.whole[item],
      show: functionLabel,
    },
    {
      key: "image",
      heading: "Image",
      kind: "text minor",
      value: imageOf,
      show: (item) => [fileName(imageOf(item))],
    },
  );
  const isPicked = (/** @type {number} */ item) => functionId(item) === address.get("function");
  return drawTable(address, {
    columns,
    rows,
    usualSort: before ? "change" : "self",
    onPick: (item) => {
      address.set({ function: isPicked(item) ? null : functionId(item) });
      // In a narrow window the details lie above the table.
      const details = document.querySelector("#details.has-function");
      if (details && details.getBoundingClientRect().top < 0) details.scrollIntoView();
    },
    isPicked,
  });
}

/**
 * @param {Address} address
 * @param {Selection} selection
 * @param {number} dimension
 */
function dimensionTable(address, selection, dimension) {
  const { key, values } = data.dimensions[dimension];
  const heading = key[0].toUpperCase() + key.slice(1);
  const { measure, event, sides } = selection;
  const sums = sides.map((_, side) => selection.byDimension(dimension, measure, side));
  const whole = sums[0].reduce((sum, value) => sum + value, 0);
  /** @type {Column[]} */
  const columns = [withShare(amountColumn(measure.key, measure.heading, sums[0], measure), whole)];
  if (sums[1]) {
    columns.push(amountColumn("before", "Baseline", sums[1], measure));
    columns.push(changeColumn("change", "Change", sums, measure));
  } else {
    for (const other of event.measures.filter((it) => it !== measure)) {
      const known = selection.knows(other) ? selection.byDimension(dimension, other) : null;
      columns.push(amountColumn(other.key, other.heading, known, other));
    }
  }
  const isFound = nameTest(address.get("search")) ?? (() => false);
  const rows = [...values.keys()].filter(
    (row) => columns.some((column) => column.value(row)) && isFound(values[row]),
  );
  const value = (/** @type {number} */ row) => values[row];
  columns.splice(1, 0, { key, heading, kind: "name", value, show: (row) => [values[row]] });
  return drawTable(address, {
    columns,
    rows,
    usualSort: sums[1] ? "change" : measure.key,
    onPick: (row, event) => chooseValue(address, dimension, row, event),
    isPicked: (row) => Boolean(selection.filters[dimension]?.[row]),
  });
}

/**
 * @param {Address} address
 * @param {PrintedReport} report
 */
function reportTable(address, { headline, columns, rows, leftOut }) {
  /** @type {Column[]} */
  const drawn = columns.map(({ name, heading, isNumber, isCode }, at) => ({
    key: name,
    heading,
    kind: isNumber ? "number" : isCode ? "name" : "text",
    value: (row) => (typeof rows[row][at][0] === "boolean" ? rows[row][at][1] : rows[row][at][0]),
    show: (row) => [isCode ? html("code", {}, rows[row][at][1]) : rows[row][at][1]],
  }));
  const isFound = nameTest(address.get("search")) ?? (() => false);
  const found = [...rows.keys()].filter((row) => rows[row].some(([it]) => isFound(String(it))));
  const more = `${counted(leftOut, "more row")} would be here with --top 0.`;
  return html(
    "div",
    { class: "report" },
    html("p", { class: "headline" }, headline.trim()),
    drawTable(address, { columns: drawn, rows: found }),
    leftOut > 0 ? html("p", { class: "hint" }, more) : null,
  );
}
