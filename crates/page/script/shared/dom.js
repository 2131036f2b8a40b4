// Makes elements. Text from a capture reaches the document only here, and only as text nodes.

/** @typedef {Record<string, string | number | boolean | null>} Attributes */
/** @typedef {Node | string | null} Child */

/**
 * @param {Element} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) element.setAttribute(name, String(value));
  }
  element.append(...children.filter((child) => child !== null));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/1999/xhtml", tag);
  fill(element, attributes, children);
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  fill(element, attributes, children);
  return element;
}

/**
 * @param {Attributes} attributes
 * @param {(event: MouseEvent) => void} onClick
 * @param {Child[]} children
 */
export function button(attributes, onClick, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", onClick);
  return element;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function replaceContent(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => child !== null));
}
