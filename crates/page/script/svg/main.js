// Replaces the fixed shapes of an SVG file with a graph that fills the window.

import { Address, digest } from "../shared/address.js";
import { FlameControls } from "../shared/controls.js";
import { html, svg } from "../shared/dom.js";
import { Flame, NO_ZOOM } from "../shared/flame.js";
import { findFunctions } from "../shared/names.js";
import { readTree, weigh } from "../shared/tree.js";

/**
 * @typedef {object} Graph
 * @property {string} title
 * @property {string} summary
 * @property {Unit} unit
 * @property {Names} names
 * @property {number[]} shades
 * @property {number[]} stacks
 * @property {number[][]} values Of each stack in the run, and in the baseline if there is one.
 */

const ROOM_FOR_CONTROLS = 100;

function startGraph() {
  const parts = Array.from(document.querySelectorAll("metadata"), (it) => it.textContent);
  /** @type {Graph} */
  const { title, summary, unit, names, shades, stacks, values } = JSON.parse(parts.join(""));
  const tree = readTree(stacks);
  const weights = values.map((side) => weigh(tree, side));

  const address = new Address(update);
  const controls = new FlameControls(address);
  const flame = new Flame({
    address,
    names,
    idOf: (item) => digest(names.whole[item]),
    colourOf: (item) => `c${shades[item]}`,
    growsUp: true,
  });
  function update() {
    const scene = { tree, weights, unit, matches: findFunctions(names, address.get("search")) };
    controls.followAddress();
    flame.show(scene);
    controls.show(scene, flame);
  }
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && event.target !== controls.search) address.set(NO_ZOOM);
  });

  const { search, invert, baseline, reset, matched, gone } = controls;
  const content = html(
    "div",
    { id: "window" },
    html("h1", { title }, title),
    html("p", { id: "summary" }, summary, " ", gone),
    html("div", { class: "controls" }, search, invert, baseline, reset, matched),
    flame.readout,
    flame.pane,
  );
  const root = document.documentElement;
  root.setAttribute("width", "100%");
  // An embedding page takes its frame's height from the file.
  const height = Number(root.getAttribute("height")) + ROOM_FOR_CONTROLS;
  root.setAttribute("height", window === top ? "100%" : String(height));
  const area = svg("foreignObject", { width: "100%", height: "100%" }, content);
  document.getElementById("fixed")?.replaceWith(area);
  update();
}

startGraph();
