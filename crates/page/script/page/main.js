// Puts the page together, and redraws it whenever the address changes.

import { Address } from "../shared/address.js";
import { FlameControls, showToggles, toggle } from "../shared/controls.js";
import { html, replaceContent } from "../shared/dom.js";
import { Flame, NO_ZOOM } from "../shared/flame.js";
import { briefName, findFunctions } from "../shared/names.js";
import { data, functionColour, functionId, hasStacks, memo } from "./data.js";
import { showDetails } from "./details.js";
import { Selection, selectionKey } from "./selection.js";
import { drawWarnings, eventChooser, showFilters, showMeasures, themeButton } from "./summary.js";
import { showTables } from "./tables.js";
import { legendEntry, Timeline } from "./timeline.js";

class Page {
  address = new Address(() => keepingFocus(() => this.update()));
  controls = new FlameControls(this.address);
  timeline = new Timeline(this.address);
  flame = new Flame({
    address: this.address,
    names: data.functions,
    idOf: functionId,
    colourOf: functionColour,
    growsUp: false,
    onPick: (item) => ({ function: functionId(item) }),
  });
  own = toggle(this.address, {
    key: "own",
    label: "Own code only",
    title: "Hide libraries and the runtime. Their cost goes to the code that called them",
    clears: NO_ZOOM,
  });
  tall = toggle(this.address, { key: "tall", label: "Tall", title: "Give the graph the window" });
  events = eventChooser(this.address);
  measures = html("div", { id: "measures", role: "group", "aria-label": "Measure" });
  filters = html("div", { id: "filters" });
  legend = html("span", { class: "legend" });
  tables = html("section", { id: "tables", class: "card" });
  details = html("aside", { id: "details", class: "card", hidden: "" });
  /** @type {ReturnType<typeof memo<Selection>>} */
  #selection = memo();
  /** @type {ReturnType<typeof memo<Uint8Array | null>>} */
  #matches = memo();

  constructor() {
    const { search, matched, gone, invert, baseline, reset } = this.controls;
    const hasEvents = data.events.length > 0;
    const graph = html(
      "section",
      { id: "graph", class: "card" },
      html(
        "header",
        {},
        html("h2", {}, "Flame graph"),
        this.legend,
        html("div", { class: "controls" }, this.own, invert, baseline, this.tall, reset),
      ),
      gone,
      this.flame.pane,
      this.flame.readout,
    );
    const top = html(
      "header",
      { id: "top" },
      html("span", { class: "tool" }, data.tool),
      html("h1", { title: data.title }, data.title),
      html("div", { class: "controls" }, matched, search, this.events, themeButton()),
    );
    const content = html(
      "main",
      {},
      drawWarnings(),
      hasEvents ? html("div", { id: "summary" }, this.measures, this.filters) : null,
      hasEvents ? this.timeline.element : null,
      html("div", { id: "panels" }, hasStacks ? graph : null, this.details, this.tables),
    );
    document.body.append(top, content);
    addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || event.defaultPrevented || event.target === search) return;
      this.address.set({ ...NO_ZOOM, function: null });
    });
  }

  update() {
    const { address, controls, flame } = this;
    controls.followAddress();
    if (data.events.length === 0) {
      showTables(this.tables, address, null, null);
      return;
    }
    const selection = this.#selection(selectionKey(address), () => new Selection(address));
    const search = hasStacks ? address.get("search") : "";
    const matches = this.#matches([search], () => findFunctions(data.functions, search));
    const id = address.get("function");
    const item = id ? data.functions.whole.findIndex((_, at) => functionId(at) === id) : -1;

    this.events.value = selection.event.name;
    showToggles(address, this.own, this.tall);
    document.body.classList.toggle("is-tall", address.has("tall"));
    showMeasures(this.measures, address, selection);
    showFilters(this.filters, address, selection);
    if (matches || item < 0) {
      this.timeline.show(selection, matches, search);
    } else {
      const marks = new Uint8Array(data.functions.whole.length).fill(1, item, item + 1);
      this.timeline.show(selection, marks, briefName(data.functions, item));
    }
    showTables(this.tables, address, selection, matches);
    showDetails(this.details, address, selection, item);
    if (!hasStacks) return;

    const { tree, weights } = selection.calls;
    const scene = { tree, weights, unit: selection.measure, matches, chosen: item };
    flame.show(scene);
    controls.show(scene, flame);
    const colours = weights[1]
      ? [legendEntry("d9", "grew"), legendEntry("d1", "shrank")]
      : [legendEntry("c0", "own code"), legendEntry("o0", "libraries and system")];
    replaceContent(this.legend, ...colours);
  }
}

/**
 * Drawing replaces elements, so the keyboard's place passes to the one with the same mark.
 * @param {() => void} draw
 */
function keepingFocus(draw) {
  const focused = document.activeElement;
  const card = focused?.closest(".card, #summary");
  draw();
  if (!focused || focused.isConnected || !card) return;
  const marked = [...card.querySelectorAll("[data-focus]")];
  const mark = focused.getAttribute("data-focus");
  const next = marked.find((it) => it.getAttribute("data-focus") === mark) ?? marked[0];
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
}

new Page().update();
