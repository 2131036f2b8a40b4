// The frames of a graph, from the outermost function or from the innermost. A frame's children are
// worked out only when it comes into view.

import { withTotals } from "./tree.js";

export class Frames {
  /**
   * @param {Tree} tree
   * @param {Weights[]} weights
   * @param {boolean} isInverted
   */
  constructor(tree, weights, isInverted) {
    this.tree = tree;
    this.weights = weights;
    this.isInverted = isInverted;
    this.root = newFrame(null, -1);
    this.root.nodes.push(0);
    this.root.values = [weights[0].total[0], weights[1]?.total[0] ?? 0];
  }

  /** @param {Frame} frame */
  children(frame) {
    frame.children ??= this.isInverted ? this.#callers(frame) : this.#callees(frame);
    return frame.children;
  }

  /**
   * The frame at the end of a path, if this graph has it.
   * @param {string[]} path
   * @param {(item: number) => string} idOf
   */
  find(path, idOf) {
    let frame = this.root;
    for (const id of path) {
      const child = this.children(frame).find((it) => idOf(it.item) === id);
      if (!child) return null;
      frame = child;
    }
    return frame;
  }

  /**
   * The weights of the stacks in one frame alone.
   * @param {Frame} frame
   */
  weightsWithin(frame) {
    return this.weights.map(({ self }) => {
      const kept = new Float64Array(self.length);
      const node = frame.nodes[0];
      if (this.isInverted) for (const leaf of frame.leaves) kept[leaf] = self[leaf];
      else kept.set(self.subarray(node, this.tree.end[node]), node);
      return withTotals(this.tree, kept);
    });
  }

  /** @param {Frame} frame */
  #callees(frame) {
    const { item, end } = this.tree;
    const [after, before] = this.weights;
    const children = [];
    for (let node = frame.nodes[0] + 1; node < end[frame.nodes[0]]; node = end[node]) {
      if (after.total[node] || before?.total[node]) {
        const child = newFrame(frame, item[node]);
        child.nodes.push(node);
        child.values = [after.total[node], before?.total[node] ?? 0];
        children.push(child);
      }
    }
    return children;
  }

  /** @param {Frame} frame */
  #callers(frame) {
    const { item, parent, size } = this.tree;
    const [after, before] = this.weights;
    /** @type {Map<number, Frame>} */
    const children = new Map();
    /** @type {(node: number, leaf: number) => void} */
    const add = (node, leaf) => {
      let child = children.get(item[node]);
      if (!child) {
        child = newFrame(frame, item[node]);
        children.set(item[node], child);
      }
      child.nodes.push(node);
      child.leaves.push(leaf);
      child.values[0] += after.self[leaf];
      child.values[1] += before?.self[leaf] ?? 0;
    };
    if (frame.parent) {
      frame.nodes.forEach((node, member) => {
        if (parent[node] > 0) add(parent[node], frame.leaves[member]);
      });
    } else {
      for (let leaf = 1; leaf < size; leaf++) {
        if (after.self[leaf] || before?.self[leaf]) add(leaf, leaf);
      }
    }
    return [...children.values()];
  }
}

/**
 * @param {Frame | null} parent
 * @param {number} item
 * @returns {Frame}
 */
function newFrame(parent, item) {
  const depth = parent ? parent.depth + 1 : 0;
  return { parent, item, depth, values: [0, 0], nodes: [], leaves: [], children: null };
}

/**
 * The functions from the root to a frame.
 * @param {Frame} frame
 */
export function pathTo(frame) {
  const items = [];
  for (let step = frame; step.parent; step = step.parent) items.push(step.item);
  return items.reverse();
}
