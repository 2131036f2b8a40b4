// A function's lines with their weights, and their text if the page includes it.

import { html } from "../shared/dom.js";
import { figure } from "../shared/format.js";
import { sumByItem } from "../shared/tree.js";
import { fileName, places, treeOf } from "./data.js";

/** The lines that are shown around each one that has a weight. */
const CONTEXT_LINES = 4;

/**
 * @param {import("./selection.js").Selection} selection
 * @param {number} item
 */
export function drawSource(selection, item) {
  const known = places();
  const listings = known ? drawListings(selection, item, known) : [];
  let hint = "";
  if (listings.length === 0) hint = "No line of it is known here. A build with -g has lines.";
  else if (!known?.sources) hint = "The text of these lines is included with --with-source.";
  const remark = hint ? html("p", { class: "hint" }, hint) : null;
  return html("section", { id: "source" }, html("h3", {}, "Source"), ...listings, remark);
}

/**
 * One for each file in which the function has a weight.
 * @param {import("./selection.js").Selection} selection
 * @param {number} item
 * @param {Places} known
 */
function drawListings(selection, item, { function: functionOf, file, line, files, sources }) {
  const tree = treeOf("lines", selection.onlyOwn);
  const weights = sumByItem(tree, selection.weightsIn(tree), line.length);
  /** @type {Map<number, Map<number, number>>} */
  const placeByFileAndLine = new Map();
  let most = 0;
  for (let place = 0; place < line.length; place++) {
    if (functionOf[place] !== item || line[place] === 0 || weights.total[place] === 0) continue;
    const lines = placeByFileAndLine.get(file[place]) ?? new Map();
    placeByFileAndLine.set(file[place], lines.set(line[place], place));
    most = Math.max(most, weights.total[place]);
  }
  return [...placeByFileAndLine].map(([at, lines]) =>
    html(
      "div",
      { class: "listing" },
      html("p", { title: files[at] }, fileName(files[at])),
      drawListing(lines, sources?.[at] ?? {}, { weights, most, unit: selection.measure.unit }),
    ),
  );
}

/**
 * @param {Map<number, number>} placeOfLine
 * @param {Record<number, string>} text
 * @param {{ weights: Weights, most: number, unit: Unit["unit"] }} scale
 */
function drawListing(placeOfLine, text, { weights, most, unit }) {
  const shown = new Set(placeOfLine.keys());
  for (const line of placeOfLine.keys()) {
    for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++) {
      if (near in text) shown.add(near);
    }
  }
  /** @type {(key: string, value: number) => HTMLElement} */
  const cell = (key, value) =>
    html("td", { "data-key": key, "data-value": value }, value ? figure(value, unit) : "");
  const body = html("tbody");
  for (const line of [...shown].sort((a, b) => a - b)) {
    const place = placeOfLine.get(line) ?? -1;
    const [self, total] = [weights.self[place] ?? 0, weights.total[place] ?? 0];
    const followsGap = line in text && !shown.has(line - 1);
    body.append(
      html(
        "tr",
        { class: followsGap ? "follows-gap" : null, style: `--heat: ${total / most}` },
        cell("self", self),
        cell("total", total),
        html("td", { "data-key": "line", "data-value": line }, String(line)),
        html("td", { class: "code" }, text[line] ?? ""),
      ),
    );
  }
  const headings = ["Self", "Total", "Line", ""].map((it) => html("th", { scope: "col" }, it));
  const table = html("table", {}, html("thead", {}, html("tr", {}, ...headings)), body);
  return html("div", { tabindex: 0, role: "group", "aria-label": "Source lines" }, table);
}
