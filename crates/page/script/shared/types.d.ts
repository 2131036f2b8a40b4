// What the flame graph works with, in the page and in the SVG.

/** Three spellings of each function. An empty one is the same as the one before it. */
interface Names {
  whole: string[];
  brief: string[];
  bare: string[];
}

/** How a value reads. `noun` is one of what a count counts. */
interface Unit {
  unit: "ns" | "bytes" | "count";
  noun?: string;
}

/**
 * Stacks with their common starts joined. Node 0 is the root, and a node's descendants follow it
 * up to its `end`. An item is a function or a line.
 */
interface Tree {
  size: number;
  parent: Int32Array;
  item: Int32Array;
  end: Int32Array;
  nodeOfStack: Int32Array;
}

/** For each node or each item: what ends there, and what passes through. */
interface Weights {
  self: Float64Array;
  total: Float64Array;
}

/** One path of calls. Its values are those of the run and of the baseline. */
interface Frame {
  parent: Frame | null;
  item: number;
  depth: number;
  values: [number, number];
  /** The nodes that it stands for: one, unless the graph is inverted. */
  nodes: number[];
  /** In an inverted graph, where the stack through each of those nodes ends. */
  leaves: number[];
  children: Frame[] | null;
}

/** A frame on the screen, or all the children of one that are too narrow to draw. */
interface Box {
  frame: Frame;
  row: number;
  x: number;
  width: number;
  values: [number, number];
  /** How many children it stands for. It is 0 for the frame itself. */
  merged: number;
  /** It leads to the zoomed frame. */
  isOuter: boolean;
}

/** All that a flame graph shows. */
interface Scene {
  tree: Tree;
  /** Those of the run, and then those of the baseline if there is one. */
  weights: Weights[];
  unit: Unit;
  /** 1 for each function that the search found. */
  matches: Uint8Array | null;
  /** The function that has the colour of a match while nothing is searched for. */
  chosen?: number;
}
