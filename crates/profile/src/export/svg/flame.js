"use strict";
// Draws the flame graph from its data. Frames are worked out only when they come into view, and
// names reach the page only through textContent.

const SVG = "http://www.w3.org/2000/svg";
const HTML = "http://www.w3.org/1999/xhtml";
const page = document.documentElement;
const byId = (id) => document.getElementById(id);
const dataOf = (kind) =>
  Array.from(document.querySelectorAll(`metadata.${kind}`), (it) => it.textContent).join("");

const settings = JSON.parse(dataOf("settings"));
const nameLines = dataOf("names").split("\n").slice(0, -1);
const names = nameLines.map((line) => line.slice(1));
const stacks = readStacks(dataOf("stacks"));

// `side` is the profile that gives the widths: 0, or 1 for the baseline.
const state = { inverted: false, side: 0, root: null, zoomed: null, matches: null };
const frameOf = new WeakMap();

function readStacks(text) {
  const starts = [0], steps = [], values = [[], []];
  let field = 0, number = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code >= 48) {
      number = number * 10 + (code - 48);
      continue;
    }
    if (field < 2) values[field].push(number);
    else if (field > 2) steps.push(number);
    else for (let i = 0; i < number; i++) steps.push(steps[starts[starts.length - 2] + i]);
    number = 0;
    field = code === 10 ? 0 : field + 1;
    if (code === 10) starts.push(steps.length);
  }
  return { starts, steps, values };
}

function newFrame(parent, name) {
  const depth = parent ? parent.depth + 1 : 0;
  return { parent, name, depth, members: [], values: [0, 0], children: null };
}

function addStack(frame, stack) {
  frame.members.push(stack);
  frame.values[0] += stacks.values[0][stack];
  frame.values[1] += stacks.values[1][stack];
}

function childrenOf(frame) {
  if (frame.children) return frame.children;
  const children = new Map();
  for (const stack of frame.members) {
    const start = stacks.starts[stack], end = stacks.starts[stack + 1];
    if (frame.depth >= end - start) continue;
    const name = stacks.steps[state.inverted ? end - 1 - frame.depth : start + frame.depth];
    let child = children.get(name);
    if (!child) children.set(name, (child = newFrame(frame, name)));
    addStack(child, stack);
  }
  frame.members = null;
  return (frame.children = [...children.values()].sort((a, b) => a.name - b.name));
}

const valueOf = (frame) => frame.values[state.side];
const nameOf = (frame) => (frame.parent ? names[frame.name] : "all");

function visibleBoxes() {
  const width = page.clientWidth - 2 * settings.margin;
  const scale = width / (valueOf(state.zoomed) || 1);
  const boxes = [{ frame: state.zoomed, x: settings.margin, width }];
  for (const box of boxes) {
    const children = childrenOf(box.frame);
    // What the frame did itself comes first, as in the shapes that the file starts with.
    let x = box.x + box.width - scale * children.reduce((sum, it) => sum + valueOf(it), 0);
    for (const frame of children) {
      const width = valueOf(frame) * scale;
      if (width >= settings.minWidth) boxes.push({ frame, x, width });
      x += width;
    }
  }
  const visible = boxes.sort((a, b) => b.width - a.width).slice(0, settings.maxBoxes);
  for (let frame = state.zoomed.parent; frame; frame = frame.parent) {
    visible.push({ frame, x: settings.margin, width, isOuter: true });
  }
  return visible;
}

function add(parent, tag, attributes, text = "", namespace = SVG) {
  const element = parent.appendChild(document.createElementNS(namespace, tag));
  for (const key in attributes) element.setAttribute(key, attributes[key]);
  element.textContent = text;
  return element;
}

function colourOf(frame) {
  if (frame.parent && state.matches?.[frame.name]) return "match";
  if (!settings.compares) return frame.parent ? `c${nameLines[frame.name][0]}` : "c1";
  const [after, before] = frame.values;
  return `d${Math.round(5 + (5 * (after - before)) / Math.max(after, before, 1))}`;
}

// The end of a qualified name tells most, once its parameters are gone.
function label(name, room) {
  if (name.length > room) name = name.replace(/(?<=.)\([^(]*\)$/, "");
  return name.length > room ? `…${name.slice(1 - room)}` : name;
}

function draw() {
  const boxes = visibleBoxes();
  const rows = boxes.reduce((rows, box) => Math.max(rows, box.frame.depth + 1), 1);
  const needed = settings.header + rows * settings.row + settings.margin;
  const fromBottom = Number(page.getAttribute("height")) - scrollY;
  const height = Math.max(needed, window === top ? innerHeight : 0);
  const drawn = document.createDocumentFragment();
  for (const { frame, x, width, isOuter } of boxes) {
    const y = state.inverted
      ? settings.header + frame.depth * settings.row
      : height - settings.margin - (frame.depth + 1) * settings.row;
    const group = add(drawn, "g", isOuter ? { class: "outer" } : {});
    frameOf.set(group, frame);
    const size = { width: width - Math.min(width / 4, 1), height: settings.row - 1 };
    add(group, "rect", { class: colourOf(frame), x, y, ...size });
    const room = Math.floor((width - 6) / settings.character);
    if (room >= 3) add(group, "text", { x: x + 3, y: y + 12 }, label(nameOf(frame), room));
  }
  byId("boxes").replaceChildren(drawn);
  page.setAttribute("height", height);
  // The root stays where it is on the screen.
  if (!state.inverted) scrollTo(0, height - fromBottom);
  byId("reset").disabled = !state.zoomed.parent;
}

function amount(value) {
  const units = { ns: [1000, "ns", "µs", "ms", "s"], bytes: [1024, "B", "KiB", "MiB", "GiB"] };
  if (!units[settings.unit]) return `${value.toLocaleString("en")} ${settings.unit}`;
  const [step, ...labels] = units[settings.unit];
  let index = 0;
  for (; value >= step && index < labels.length - 1; index++) value /= step;
  return `${index ? value.toFixed(2) : value} ${labels[index]}`;
}

function share(value, side) {
  return `${amount(value)}, ${((100 * value) / (state.root.values[side] || 1)).toFixed(2)}%`;
}

function describe(frame) {
  const [after, before] = frame.values;
  if (!settings.compares) return share(after, 0);
  const percent = ((100 * (after - before)) / before).toFixed(1);
  const change = before ? `${after > before ? "+" : ""}${percent}%` : "new";
  return `${share(after, 0)}; ${amount(before)} in the baseline, ${change}`;
}

function hover(event) {
  const group = event.target.parentNode, frame = frameOf.get(group);
  byId("details").textContent = frame ? `${describe(frame)}: ${nameOf(frame)}` : "";
  if (frame && !group.querySelector("title")) {
    add(group, "title", {}, `${nameOf(frame)} (${describe(frame)})`);
  }
}

// A stack counts once, however many of its frames match and however narrow they are.
function search() {
  const text = byId("search").value;
  let test = (name) => name.includes(text);
  try {
    const pattern = new RegExp(text, text === text.toLowerCase() ? "i" : "");
    test = (name) => pattern.test(name) || name.includes(text);
  } catch {
    // Not a regular expression, as with "operator(": it is looked for as it is.
  }
  state.matches = text ? names.map(test) : null;
  let matched = 0;
  for (let stack = 0; text && stack < stacks.starts.length - 1; stack++) {
    let at = stacks.starts[stack];
    while (at < stacks.starts[stack + 1] && !state.matches[stacks.steps[at]]) at++;
    if (at < stacks.starts[stack + 1]) matched += stacks.values[state.side][stack];
  }
  byId("matched").textContent = text ? `matched ${share(matched, state.side)}` : "";
  draw();
}

function zoom(frame) {
  state.zoomed = frame;
  draw();
}

function restart() {
  state.root = state.zoomed = newFrame(null, -1);
  stacks.values[0].forEach((_, stack) => addStack(state.root, stack));
  search();
  scrollTo(0, state.inverted ? 0 : page.getAttribute("height"));
}

function addControls() {
  const header = page.appendChild(byId("header"));
  add(header, "text", { id: "details", x: settings.margin, y: 62 });
  const area = add(header, "foreignObject", { x: "35%", y: 5, width: "64%", height: 28 });
  const controls = add(area, "div", { id: "controls" }, "", HTML);
  const control = (tag, attributes, text) => add(controls, tag, attributes, text, HTML);
  const toggle = (id, text, set) => {
    control("button", { id, "aria-pressed": false }, text).onclick = ({ target }) => {
      const isOn = target.getAttribute("aria-pressed") === "false";
      target.setAttribute("aria-pressed", isOn);
      set(isOn);
      restart();
    };
  };
  control("span", { id: "matched" });
  control("input", { id: "search", type: "search", placeholder: "Search (/)" }).oninput = search;
  toggle("invert", "Invert", (isOn) => (state.inverted = isOn));
  if (settings.compares) toggle("baseline", "Baseline", (isOn) => (state.side = Number(isOn)));
  control("button", { id: "reset" }, "Reset zoom").onclick = () => zoom(state.root);
  onscroll = () => header.setAttribute("transform", `translate(0 ${scrollY})`);
}

page.setAttribute("width", "100%");
page.style.overflowY = "scroll";
addControls();
byId("boxes").onmouseover = hover;
byId("boxes").onclick = ({ target }) => zoom(frameOf.get(target.parentNode));
onresize = draw;
onkeydown = (event) => {
  if (event.key === "Escape") {
    zoom(state.root);
  } else if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
};
restart();
