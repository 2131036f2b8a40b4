// The callers and callees of a function. A stack counts once in each, as in `--callers` and
// `--callees`, however often the function recurses.

/**
 * @param {Tree} tree
 * @param {Weights} weights
 * @param {number} item
 * @param {number} items
 */
export function neighbours(tree, weights, item, items) {
  const [callers, callees] = [new Float64Array(items), new Float64Array(items)];
  /** @type {(call: number, weight: number) => void} */
  const addToCaller = (call, weight) => {
    if (tree.parent[call] > 0) callers[tree.item[tree.parent[call]]] += weight;
  };
  /**
   * The calls of the function that the current node lies within.
   * @type {number[]}
   */
  const enclosing = [];
  for (let node = 1; node < tree.size; node++) {
    if (tree.item[node] !== item) continue;
    while (enclosing.length > 0 && tree.end[enclosing[enclosing.length - 1]] <= node) {
      enclosing.pop();
    }
    // Callers are those of the innermost call, and callees those of the outermost.
    addToCaller(node, weights.total[node]);
    if (enclosing.length > 0) {
      addToCaller(enclosing[enclosing.length - 1], -weights.total[node]);
    } else {
      for (let child = node + 1; child < tree.end[node]; child = tree.end[child]) {
        callees[tree.item[child]] += weights.total[child];
      }
    }
    enclosing.push(node);
  }
  return { callers, callees };
}
