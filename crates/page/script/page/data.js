// The page's data. The trees are large, so each is read only when it is first needed.

import { digest } from "../shared/address.js";
import { readTree } from "../shared/tree.js";

/** @param {string} id */
function readJson(id) {
  return JSON.parse(document.getElementById(`data-${id}`)?.textContent ?? "null");
}

/**
 * Remembers the latest result for as long as its key stays the same.
 * @template Result
 * @returns {(key: unknown[], compute: () => Result) => Result}
 */
export function memo() {
  /** @type {{ key: unknown[], result: Result } | undefined} */
  let last;
  return (key, compute) => {
    const known = last?.key;
    if (!last || key.some((part, at) => part !== known?.[at])) last = { key, result: compute() };
    return last.result;
  };
}

/** @type {PageData} */
export const data = readJson("page");
export const hasStacks = data.functions.whole.length > 0;
export const stepCount = Math.max(data.bounds.length - 1, 0);

/** @type {Map<string, Tree>} */
const trees = new Map();

/**
 * @param {"functions" | "lines"} items
 * @param {boolean} onlyOwn
 */
export function treeOf(items, onlyOwn) {
  // A page in which all code is the user's own has no second tree.
  const id = onlyOwn && document.getElementById(`data-own-${items}`) ? `own-${items}` : items;
  const tree = trees.get(id) ?? readTree(readJson(id));
  trees.set(id, tree);
  return tree;
}

/** @type {Places | null | undefined} */
let knownPlaces;

/** They are `null` if no line is known. */
export function places() {
  knownPlaces ??= /** @type {Places | null} */ (readJson("places"));
  return knownPlaces;
}

/** @param {string} path */
export function fileName(path) {
  return path.startsWith("//") ? path : path.slice(path.lastIndexOf("/") + 1);
}

/** @param {number} item */
export function imageOf(item) {
  return data.functions.imagePaths[data.functions.image[item]];
}

/** @type {string[]} */
const functionIds = new Array(data.functions.whole.length);

/**
 * What the address calls a function.
 * @param {number} item
 */
export function functionId(item) {
  functionIds[item] ??= digest(`${data.functions.whole[item]} ${imageOf(item)}`);
  return functionIds[item];
}

/**
 * Warm colours are the user's own code, and cool ones the rest.
 * @param {number} item
 */
export function functionColour(item) {
  const shade = Number.parseInt(functionId(item), 36) % 8;
  return data.functions.isOwn[item] ? `c${shade}` : `o${shade % 4}`;
}

/** @param {string} key */
export function dimensionNamed(key) {
  return data.dimensions.findIndex((dimension) => dimension.key === key);
}
