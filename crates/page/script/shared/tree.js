// The tree of all stacks, and the sums over it. Each takes one pass over the nodes.

/**
 * The stacks come in sorted order. Each is its number, how many items it shares with the stack
 * before it, how many more it has, and those.
 * @param {number[]} numbers
 * @returns {Tree}
 */
export function readTree(numbers) {
  let [size, stacks] = [1, 0];
  for (let at = 0; at < numbers.length; at += 3 + numbers[at + 2]) {
    size += numbers[at + 2];
    stacks++;
  }
  const parent = new Int32Array(size).fill(-1);
  const item = new Int32Array(size).fill(-1);
  const nodeOfStack = new Int32Array(stacks);
  const path = [0];
  let node = 1;
  for (let at = 0; at < numbers.length; at += 3 + numbers[at + 2]) {
    let depth = numbers[at + 1];
    for (let step = 0; step < numbers[at + 2]; step++) {
      parent[node] = path[depth];
      item[node] = numbers[at + 3 + step];
      path[++depth] = node++;
    }
    nodeOfStack[numbers[at]] = path[depth];
  }
  const end = new Int32Array(size);
  for (node = size - 1; node >= 0; node--) {
    end[node] ||= node + 1;
    if (node > 0) end[parent[node]] ||= end[node];
  }
  return { size, parent, item, end, nodeOfStack };
}

/**
 * @param {Tree} tree
 * @param {ArrayLike<number>} valueOfStack
 */
export function weigh(tree, valueOfStack) {
  const self = new Float64Array(tree.size);
  for (let stack = 0; stack < valueOfStack.length; stack++) {
    self[tree.nodeOfStack[stack]] += valueOfStack[stack];
  }
  return withTotals(tree, self);
}

/**
 * @param {Tree} tree
 * @param {Float64Array} self
 * @returns {Weights}
 */
export function withTotals(tree, self) {
  const total = self.slice();
  for (let node = tree.size - 1; node > 0; node--) total[tree.parent[node]] += total[node];
  return { self, total };
}

/**
 * The weights of each item. A stack counts once in its total, however often it recurses.
 * @param {Tree} tree
 * @param {Weights} weights
 * @param {number} items
 * @returns {Weights}
 */
export function sumByItem(tree, weights, items) {
  const [self, total] = [new Float64Array(items), new Float64Array(items)];
  const countedUntil = new Int32Array(items);
  for (let node = 1; node < tree.size; node++) {
    const item = tree.item[node];
    self[item] += weights.self[node];
    if (node >= countedUntil[item]) {
      total[item] += weights.total[node];
      countedUntil[item] = tree.end[node];
    }
  }
  return { self, total };
}

/**
 * 1 for each node whose stack passes through a marked item.
 * @param {Tree} tree
 * @param {Uint8Array} marks
 */
export function nodesThrough(tree, marks) {
  const isThrough = new Uint8Array(tree.size);
  for (let node = 1; node < tree.size; node++) {
    isThrough[node] = marks[tree.item[node]] | isThrough[tree.parent[node]];
  }
  return isThrough;
}

/**
 * The weight of the stacks that pass through a marked item.
 * @param {Tree} tree
 * @param {Weights} weights
 * @param {Uint8Array} marks
 */
export function weightThrough(tree, weights, marks) {
  const isThrough = nodesThrough(tree, marks);
  let sum = 0;
  for (let node = 1; node < tree.size; node++) sum += isThrough[node] * weights.self[node];
  return sum;
}

/**
 * The frames that only the baseline has, and its weight in them.
 * @param {Tree} tree
 * @param {Weights[]} sides
 */
export function vanished(tree, [after, before]) {
  let [frames, weight] = [0, 0];
  for (let node = 1; node < tree.size; node++) {
    if (after.total[node] === 0 && before.total[node] > 0) {
      frames++;
      weight += before.self[node];
    }
  }
  return { frames, weight };
}
