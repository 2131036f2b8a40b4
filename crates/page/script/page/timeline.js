// The timeline: a chart of the whole, the live heap, and lanes by thread or by holder.

import { button, html, replaceContent } from "../shared/dom.js";
import { amount, figure } from "../shared/format.js";
import { Brush } from "./brush.js";
import { data, dimensionNamed, stepCount } from "./data.js";
import { drawLane, highest, laneSums, partsOf, STATES, sumAt } from "./lanes.js";
import { chooseValue, ranked } from "./selection.js";
import { seconds, writeSteps } from "./time.js";

/** @typedef {import("./selection.js").Selection} Selection */
/** @typedef {{ element: HTMLElement, name: string, sums: Float64Array[], measure: Measure }} Lane */

const USUAL_LANES = 5;
const MOST_LANES = 200;
const MOST_TICKS = 8;

export class Timeline {
  #note = html("span", { class: "hint" });
  #legend = html("span", { class: "legend" });
  #content = html("div");
  #brush = new Brush({
    onChoose: (steps, isPassing) => this.#choose(steps, isPassing),
    onPoint: (steps, event) => this.#point(steps, event),
  });
  element = html(
    "section",
    { id: "timeline", class: "card" },
    html("header", {}, html("h2", {}, "Timeline"), this.#note, this.#legend),
    html("div", { class: "lanes" }, this.#content, this.#brush.element),
    drawAxis(),
  );
  /** @type {Lane[]} */
  #lanes = [];
  /** @type {Selection | undefined} */
  #selection;
  #address;

  /** @param {import("../shared/address.js").Address} address */
  constructor(address) {
    this.#address = address;
  }

  /**
   * @param {Selection} selection
   * @param {Uint8Array | null} marks The functions whose part of each bar stands out.
   * @param {string} markedName
   */
  show(selection, marks, markedName) {
    this.#selection = selection;
    this.element.hidden = !selection.hasTimes;
    if (!selection.hasTimes) return;
    const { measures, lanes } = selection.event;
    const flow = measures.find((it) => it.timing === "flow") ?? measures[0];
    const measure = selection.measure.timing === "whole" ? flow : selection.measure;
    const level = measures.find((it) => it.timing === "level");
    const parts = partsOf(selection, marks);
    this.#lanes = [];
    const charts = level && level !== measure ? [level, measure] : [measure];
    const rows = charts.map((it) => this.#chart(selection, it, parts));
    for (const group of lanes) rows.push(...this.#group(selection, group, measure, parts));
    this.#content.replaceChildren(...rows);
    this.#brush.show(selection.steps);
    this.#point(null);

    const states = data.dimensions[dimensionNamed("state")]?.values ?? [];
    const shown = parts.classes === STATES ? STATES.filter((it) => states.includes(it)) : [];
    const entries = shown.map((state) => legendEntry(state, state));
    replaceContent(this.#legend, marks && legendEntry("marked", markedName), ...entries);
  }

  /**
   * @param {Selection} selection
   * @param {Measure} measure
   * @param {import("./lanes.js").Parts} parts
   */
  #chart(selection, measure, parts) {
    const [sums] = laneSums(selection, { measure, parts, dimension: -1, values: [0] });
    const [most, isLevel] = [highest([sums]), measure.timing === "level"];
    const scale = html("small", {}, `up to ${figure(most, measure.unit)}`);
    const element = html(
      "div",
      { class: "lane chart", "data-name": measure.key },
      html("div", { class: "lane-name" }, html("b", {}, measure.heading), scale),
      drawLane(sums, { classes: parts.classes, most, isLevel }),
      laneTotal(selection.total(measure), measure),
    );
    this.#lanes.push({ element, name: measure.heading, sums, measure });
    return element;
  }

  /**
   * The lanes of one dimension share a scale. They keep their order while time is chosen.
   * @param {Selection} selection
   * @param {Breakdown} group
   * @param {Measure} measure
   * @param {import("./lanes.js").Parts} parts
   */
  #group(selection, { key, heading }, measure, parts) {
    const dimension = dimensionNamed(key);
    if (!selection.uses(dimension)) return [];
    const [names, rows] = [data.dimensions[dimension].values, selection.sides[0]];
    const amounts = rows.values[selection.event.measures.indexOf(measure)];
    const activity = new Float64Array(names.length);
    selection.eachRow(rows, dimension, (row) => {
      activity[rows.keys[dimension][row] ?? 0] += Math.abs(amounts[row]);
    });
    const all = ranked(activity);
    if (key === "thread" && names.length <= 2) return [];
    const isChosen = selection.filters[dimension];
    const opened = this.#address.all("lanes");
    const limit = opened.includes(key) ? MOST_LANES : USUAL_LANES;
    const values = all.filter((value, rank) => rank < limit || isChosen?.[value]);
    const lanes = laneSums(selection, { measure, parts, dimension, values });
    const look = {
      classes: parts.classes,
      most: highest(lanes),
      isLevel: measure.timing === "level",
    };
    const totals = selection.byDimension(dimension, measure);
    const elements = values.map((value, at) => {
      const name = names[value];
      const state = {
        "aria-pressed": Boolean(isChosen?.[value]),
        "data-focus": `lane ${key} ${value}`,
      };
      /** @param {MouseEvent} event */
      const choose = (event) => chooseValue(this.#address, dimension, value, event);
      const element = html(
        "div",
        { class: isChosen && !isChosen[value] ? "lane is-left-out" : "lane", "data-name": name },
        button({ class: "lane-name", title: name, ...state }, choose, name),
        drawLane(lanes[at], look),
        laneTotal(totals[value], measure),
      );
      this.#lanes.push({ element, name, sums: lanes[at], measure });
      return element;
    });
    const flipped = opened.includes(key) ? opened.filter((it) => it !== key) : [...opened, key];
    const more = button(
      { class: "link", "data-focus": `lanes ${key}`, "aria-expanded": opened.includes(key) },
      () => this.#address.set({ lanes: flipped }, true),
      `${values.length} of ${figure(all.length, "count")}`,
    );
    return [html("h3", {}, heading, all.length > USUAL_LANES ? more : null), ...elements];
  }

  /**
   * @param {Steps | null} steps
   * @param {boolean} isPassing
   */
  #choose(steps, isPassing) {
    const time = steps && writeSteps(steps);
    if (steps && this.#selection?.measure.timing === "whole") {
      const { measures } = this.#selection.event;
      const divisible = ["level", "flow"].flatMap((it) => measures.filter((m) => m.timing === it));
      this.#address.set({ time, value: divisible[0].key }, isPassing);
    } else {
      this.#address.set({ time }, isPassing);
    }
    this.#brush.show(this.#selection?.steps ?? null);
  }

  /**
   * @param {Steps | null} steps
   * @param {PointerEvent} [event]
   */
  #point(steps, event) {
    if (!steps || !event) {
      const width = figure(data.bounds[stepCount] - data.bounds[stepCount - 1], "ns");
      this.#note.textContent = `Drag to choose a time. A bar is ${width}.`;
      return;
    }
    const below = this.#lanes.find((it) => event.y < it.element.getBoundingClientRect().bottom);
    const { name, sums, measure } = below ?? this.#lanes[0];
    let sum = 0;
    const start = measure.timing === "level" ? steps.end - 1 : steps.start;
    for (let step = start; step < steps.end; step++) sum += sumAt(sums, step);
    this.#note.textContent = `${writeSteps(steps)}  ${name}: ${amount(sum, measure)}`;
  }
}

/**
 * @param {number} value
 * @param {Measure} measure
 */
function laneTotal(value, measure) {
  return html("span", { class: "lane-total", "data-value": value }, figure(value, measure.unit));
}

/**
 * @param {string} colour
 * @param {string} text
 */
export function legendEntry(colour, text) {
  return html("span", {}, html("i", { class: colour }), text);
}

function drawAxis() {
  const axis = html("div", { class: "axis", "aria-hidden": true });
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(stepCount / MOST_TICKS, 1)));
  const factor = [1, 2, 5].find((it) => stepCount / (it * magnitude) <= MOST_TICKS) ?? 10;
  for (let step = 0; step < stepCount * 0.97; step += factor * magnitude) {
    const left = `left: ${(100 * step) / stepCount}%`;
    axis.append(html("span", { style: left }, seconds(data.bounds[step])));
  }
  return axis;
}
