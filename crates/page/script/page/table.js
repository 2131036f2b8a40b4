// A table that sorts by any column, and whose rows the keyboard can walk.

import { button, html } from "../shared/dom.js";
import { counted } from "../shared/format.js";

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} heading
 * @property {string} kind Its cells' class: `number`, `text`, or `name` for those that take the room.
 * @property {(row: number) => number | string | null} value
 * @property {(row: number) => (Node | string)[]} show
 * @property {(row: number) => number} [rank] What it sorts by, if that is not its value.
 */
/**
 * @typedef {object} TableSpec
 * @property {Column[]} columns
 * @property {number[]} rows
 * @property {string} [usualSort] Without it, the rows stay in their order.
 * @property {(row: number, event: MouseEvent) => void} [onPick]
 * @property {(row: number) => boolean} [isPicked]
 */

const FIRST_ROWS = 50;

/**
 * In the address, `sort` is a column's key, with a `-` before it for the order that is not usual.
 * @param {import("../shared/address.js").Address} address
 * @param {TableSpec} spec
 */
export function drawTable(address, spec) {
  const { columns, rows } = spec;
  const asked = columns.find((it) => it.key === address.get("sort").replace(/^-/, ""));
  const sorted = asked ?? columns.find((it) => it.key === spec.usualSort);
  const isReversed = asked !== undefined && address.get("sort").startsWith("-");
  const descends = (sorted?.kind === "number") !== isReversed;
  if (sorted) sortRows(rows, sorted, descends);

  const headings = columns.map((column) => {
    const sort = column === sorted && !isReversed ? `-${column.key}` : column.key;
    const direction = descends ? "descending" : "ascending";
    return html(
      "th",
      { class: column.kind, scope: "col", "aria-sort": column === sorted ? direction : null },
      button({ "data-focus": `sort ${column.key}` }, () => address.set({ sort }), column.heading),
    );
  });
  const limit = Math.max(Number(address.get("rows")) || 0, FIRST_ROWS);
  const body = html("tbody");
  for (const row of rows.slice(0, limit)) body.append(drawRow(row, spec));
  (body.querySelector(".is-picked") ?? body.firstElementChild)?.setAttribute("tabindex", "0");
  body.addEventListener("keydown", walkRows);

  const showMore = () => address.set({ rows: String(limit * 5) }, true);
  const nothing = address.has("search") ? "No row matches the search." : "Nothing is selected.";
  const more = `Show more of the ${counted(rows.length, "row")}`;
  return html(
    "div",
    { class: "table" },
    html("table", {}, html("thead", {}, html("tr", {}, ...headings)), body),
    rows.length === 0 ? html("p", { class: "hint" }, nothing) : null,
    rows.length > limit ? button({ class: "link", "data-focus": "more" }, showMore, more) : null,
  );
}

/**
 * @param {number[]} rows
 * @param {Column} column
 * @param {boolean} descends
 */
function sortRows(rows, column, descends) {
  const rankOf = column.rank ?? column.value;
  const sign = descends ? -1 : 1;
  rows.sort((first, second) => {
    const [a, b] = [rankOf(first), rankOf(second)];
    if (a === b) return 0;
    if (a === null || b === null) return a === null ? 1 : -1;
    return a < b ? -sign : sign;
  });
}

/**
 * @param {number} row
 * @param {TableSpec} spec
 */
function drawRow(row, { columns, onPick, isPicked }) {
  const cells = columns.map(({ key, kind, value, show }) => {
    const exact = String(value(row) ?? "");
    const attributes = { class: kind, title: exact, "data-key": key, "data-value": exact };
    return html("td", attributes, ...show(row));
  });
  const element = html("tr", { tabindex: -1, "data-focus": `row ${row}` }, ...cells);
  if (onPick) {
    element.className = isPicked?.(row) ? "can-pick is-picked" : "can-pick";
    element.setAttribute("aria-current", String(Boolean(isPicked?.(row))));
    element.addEventListener("click", (event) => onPick(row, event));
  }
  return element;
}

/** @param {KeyboardEvent} event */
function walkRows(event) {
  const row = /** @type {HTMLElement} */ (event.target);
  if (event.key === "Enter" || event.key === " ") {
    row.dispatchEvent(new MouseEvent("click", { shiftKey: event.shiftKey }));
  } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    const next = event.key === "ArrowDown" ? row.nextElementSibling : row.previousElementSibling;
    if (next instanceof HTMLElement) {
      [row.tabIndex, next.tabIndex] = [-1, 0];
      next.focus();
    }
  } else {
    return;
  }
  event.preventDefault();
}
