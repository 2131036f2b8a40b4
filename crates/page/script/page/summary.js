// The top of the page: what is measured, how much is selected, and by which filters.

import { button, html, replaceContent } from "../shared/dom.js";
import { amount, figure, growth, percent } from "../shared/format.js";
import { data } from "./data.js";
import { writeSteps } from "./time.js";

/** @typedef {import("../shared/address.js").Address} Address */
/** @typedef {import("./selection.js").Selection} Selection */

/**
 * A tile for each measure, which also chooses it.
 * @param {HTMLElement} element
 * @param {Address} address
 * @param {Selection} selection
 */
export function showMeasures(element, address, selection) {
  const tiles = selection.event.measures.map((measure) => {
    const total = selection.knows(measure) ? selection.total(measure) : null;
    const before = total !== null && selection.sides[1] ? selection.total(measure, 1) : null;
    const time = measure.timing === "whole" ? null : address.get("time");
    const attributes = {
      id: `value-${measure.key}`,
      title: before === null ? null : `${amount(before, measure)} in the baseline`,
      "aria-pressed": measure === selection.measure,
      "data-value": total,
      "data-focus": `value ${measure.key}`,
    };
    return button(
      attributes,
      () => address.set({ value: measure.key, time }),
      html("small", {}, measure.heading),
      html("b", {}, total === null ? "whole run only" : figure(total, measure.unit)),
      total === null || before === null ? null : drawGrowth(total, before),
    );
  });
  replaceContent(element, ...tiles);
}

/**
 * @param {number} after
 * @param {number} before
 */
export function drawGrowth(after, before) {
  const direction = after > before ? "grew" : "shrank";
  return html("span", { class: after === before ? "hint" : direction }, growth(after, before));
}

/**
 * A chip for each filter, which takes it off, and what the reader should know of the numbers.
 * @param {HTMLElement} element
 * @param {Address} address
 * @param {Selection} selection
 */
export function showFilters(element, address, selection) {
  const { measure, steps, event, sides } = selection;
  /** @type {(key: string, text: string) => HTMLElement} */
  const chip = (key, text) =>
    button(
      { class: "chip", title: `Remove the filter ${key} ${text}` },
      () => address.set({ [key]: null }),
      html("small", {}, key),
      html("span", {}, text),
      "×",
    );
  const chips = steps ? [chip("time", writeSteps(steps))] : [];
  for (const { key } of data.dimensions) {
    if (address.has(key)) chips.push(chip(key, address.all(key).join(", ")));
  }
  const remarks = [];
  if (measure.timing === "level") {
    remarks.push(`${measure.heading} as of the end of the ${steps ? "chosen time" : "run"}.`);
  } else if (chips.length > 0) {
    remarks.push(`${percent(selection.total(), selection.unselectedTotal)} of the run.`);
  }
  if (address.has("time") && !steps) {
    remarks.push(`The time ${address.get("time")} does not apply here, so this is the whole run.`);
  }
  if (sides.length < event.sides.length) {
    remarks.push("The baseline has no times, so only the whole run is compared.");
  }
  if (chips.length > 0 && event.remarks.length > 0) remarks.push("In the whole run:");
  const text = [...remarks, ...event.remarks].join(" ");
  replaceContent(element, ...chips, html("span", { class: "hint", role: "status" }, text));
}

/** @param {Address} address */
export function eventChooser(address) {
  const options = data.events.map(({ name }) => html("option", { value: name }, name));
  const select = html("select", { id: "event", "aria-label": "Event" }, ...options);
  select.addEventListener("change", () => address.set({ event: select.value }));
  select.hidden = options.length < 2;
  return select;
}

/** The theme is the reader's own choice, so the address does not keep it. */
export function themeButton() {
  const flip = () => {
    const { style } = document.documentElement;
    const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark;
    style.colorScheme = isDark ? "light" : "dark";
  };
  return button({ id: "theme", title: "Light or dark", "aria-label": "Light or dark" }, flip, "◐");
}

export function drawWarnings() {
  if (data.warnings.length === 0) return null;
  /** @type {(part: string, at: number) => Node | string} */
  const codeInBackticks = (part, at) => (at % 2 === 1 ? html("code", {}, part) : part);
  const items = data.warnings.map((it) => html("li", {}, ...it.split("`").map(codeInBackticks)));
  return html("ul", { id: "warnings" }, ...items);
}
