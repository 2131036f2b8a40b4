// The panel beside the graph: one function, or else what the selection is made of.

import { button, html, replaceContent } from "../shared/dom.js";
import { amount, figure, growth, percent } from "../shared/format.js";
import { briefName } from "../shared/names.js";
import { shareBar } from "./columns.js";
import { data, dimensionNamed, fileName, functionId, hasStacks, imageOf } from "./data.js";
import { neighbours } from "./neighbours.js";
import { chooseValue, ranked } from "./selection.js";
import { drawSource } from "./source.js";
import { drawGrowth } from "./summary.js";
import { functionLabel } from "./tables.js";

/** @typedef {import("../shared/address.js").Address} Address */
/** @typedef {import("./selection.js").Selection} Selection */

const USUAL_ENTRIES = 6;
const MOST_ENTRIES = 200;

/**
 * @param {HTMLElement} card
 * @param {Address} address
 * @param {Selection} selection
 * @param {number} item The chosen function, or -1.
 */
export function showDetails(card, address, selection, item) {
  const content =
    item < 0 ? drawBreakdowns(address, selection) : drawFunction(address, selection, item);
  replaceContent(card, ...content);
  card.hidden = content.length === 0;
  card.classList.toggle("has-function", item >= 0);
}

/**
 * @param {Address} address
 * @param {Selection} selection
 */
function drawBreakdowns(address, selection) {
  const lists = [];
  for (const { key, heading } of selection.event.breakdowns) {
    const dimension = dimensionNamed(key);
    if (!selection.uses(dimension)) continue;
    const [sums, names] = [selection.byDimension(dimension), data.dimensions[dimension].values];
    const whole = sums.reduce((sum, value) => sum + value, 0);
    // What has no value is part of the whole, but tells nothing.
    sums[0] = 0;
    const list = drawList(address, selection.measure, {
      key,
      heading,
      sums,
      before: selection.sides[1] && selection.byDimension(dimension, selection.measure, 1),
      whole,
      nameOf: (value) => names[value],
      labelOf: (value) => [names[value]],
      onPick: (value, event) => chooseValue(address, dimension, value, event),
      isPicked: selection.filters[dimension],
    });
    lists.push(list);
  }
  const hint = "Choose a function to see its callers, its callees and its source.";
  return hasStacks ? [...lists, html("p", { class: "hint" }, hint)] : lists;
}

/**
 * @param {Address} address
 * @param {Selection} selection
 * @param {number} item
 */
function drawFunction(address, selection, item) {
  const { tree, weights, functions } = selection.calls;
  const [{ measure }, [after, before], { whole }] = [selection, functions, data.functions];
  /** @type {(key: "self" | "total", heading: string) => HTMLElement} */
  const tile = (key, heading) => {
    const value = after[key][item];
    const remark = before
      ? `was ${figure(before[key][item], measure.unit)}, ${growth(value, before[key][item])}`
      : percent(value, weights[0].total[0]);
    const shown = html("b", {}, amount(value, measure));
    return html("div", {}, html("small", {}, heading), shown, html("small", {}, remark));
  };
  const { callers, callees } = neighbours(tree, weights[0], item, whole.length);
  /** @type {(key: string, heading: string, sums: Float64Array) => HTMLElement} */
  const list = (key, heading, sums) =>
    drawList(address, measure, {
      key,
      heading,
      sums,
      whole: after.total[item],
      nameOf: (other) => whole[other],
      labelOf: functionLabel,
      onPick: (other) => address.set({ function: functionId(other) }),
      isPicked: null,
    });
  const close = () => address.set({ function: null });
  const brief = briefName(data.functions, item);
  return [
    html(
      "header",
      {},
      html("h2", {}, html("code", {}, brief)),
      button({ class: "close", "aria-label": "Close", "data-focus": "close" }, close, "×"),
    ),
    brief === whole[item] ? null : html("code", { class: "signature" }, whole[item]),
    html("p", { class: "hint", title: imageOf(item) }, fileName(imageOf(item))),
    html("div", { class: "tiles" }, tile("self", "Self"), tile("total", "Total")),
    list("callers", "Callers", callers),
    list("callees", "Callees", callees),
    drawSource(selection, item),
  ];
}

/**
 * @typedef {object} List
 * @property {string} key
 * @property {string} heading
 * @property {Float64Array} sums
 * @property {Float64Array} [before] The same in the baseline.
 * @property {number} whole
 * @property {(at: number) => string} nameOf
 * @property {(at: number) => (Node | string)[]} labelOf
 * @property {(at: number, event: MouseEvent) => void} onPick
 * @property {Uint8Array | null} isPicked
 */

/**
 * @param {Address} address
 * @param {Unit} unit
 * @param {List} list
 */
function drawList(address, { unit }, { key, heading, sums, before, whole, ...entry }) {
  const all = ranked(sums);
  const isOpen = address.get("list") === key;
  const shown = all.slice(0, isOpen ? MOST_ENTRIES : USUAL_ENTRIES);
  const entries = shown.map((at) =>
    button(
      {
        class: "entry",
        title: entry.nameOf(at),
        "aria-pressed": entry.isPicked && Boolean(entry.isPicked[at]),
        "data-value": sums[at],
        "data-focus": `${key} ${at}`,
      },
      (event) => entry.onPick(at, event),
      html("span", { class: "label" }, ...entry.labelOf(at)),
      html("span", {}, figure(sums[at], unit)),
      before
        ? html("span", { class: "share wide" }, drawGrowth(sums[at], before[at]))
        : html("span", { class: "share" }, percent(sums[at], whole)),
      shareBar(sums[at], whole),
    ),
  );
  const more = button(
    { class: "link", "data-focus": `list ${key}`, "aria-expanded": isOpen },
    () => address.set({ list: isOpen ? null : key }, true),
    `${shown.length} of ${figure(all.length, "count")}`,
  );
  return html(
    "section",
    { id: `list-${key}` },
    html("h3", {}, heading, all.length > USUAL_ENTRIES ? more : null),
    ...entries,
    all.length === 0 ? html("p", { class: "hint" }, "None") : null,
  );
}
