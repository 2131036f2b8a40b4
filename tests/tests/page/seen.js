// What a person sees of a page or of an SVG. It reads the document, never the script's own state.
const $ = (selector) => document.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

const boxes = () => $$("#flame .boxes > g:not(.outer)");
const labels = () => boxes().map((it) => it.textContent);
const box = (label) => boxes().find((it) => it.textContent === label)?.firstChild;
const percent = (label) => Math.round((100 * box(label).getBBox().width) / $("#flame").clientWidth);
const colour = (label) => getComputedStyle(box(label)).fill.match(/\d+/g).map(Number);

const cells = (row) =>
  Object.fromEntries($$("[data-key]", row).map((it) => [it.dataset.key, it.dataset.value]));
const table = (selector = "#tables") => $$(`${selector} tbody tr`).map(cells);
const row = (start) =>
  $$("#tables td.name").find((it) => it.dataset.value.startsWith(start)).parentNode;
const list = (key) =>
  Object.fromEntries($$(`#list-${key} .entry`).map((it) => [it.title, Number(it.dataset.value)]));

const pointOn = (element, part) => {
  element.scrollIntoView({ block: "center" });
  const { x, y, width, height } = element.getBoundingClientRect();
  return { x: x + width * part, y: y + height / 2 };
};

// Whether an element lies within the window, with nothing over its first and last pixels.
const isSeen = (element) => {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  const hit = (x) => document.elementFromPoint(x, (top + bottom) / 2);
  const isOwn = (found) => found && (element.contains(found) || element.parentNode.contains(found));
  return top >= 0 && bottom <= innerHeight && isOwn(hit(left + 3)) && isOwn(hit(right - 3));
};
