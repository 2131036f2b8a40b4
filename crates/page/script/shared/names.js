// Chooses among a function's spellings, and finds functions by name.

/** A longer name reads worse than its brief form, even where there is room for it. */
const LONGEST_LABEL = 72;

/**
 * @param {Names} names
 * @param {number} item
 */
export function briefName(names, item) {
  return names.brief[item] || names.whole[item];
}

/**
 * The fullest spelling that fits in `room` characters, or else the start of the bare name.
 * @param {Names} names
 * @param {number} item
 * @param {number} room
 */
export function fittedName(names, item, room) {
  if (names.whole[item].length <= Math.min(room, LONGEST_LABEL)) return names.whole[item];
  const brief = briefName(names, item);
  return clipped(brief.length <= room ? brief : names.bare[item] || brief, room);
}

/**
 * @param {string} text
 * @param {number} room
 */
export function clipped(text, room) {
  return text.length <= room ? text : `${text.slice(0, room - 1)}…`;
}

/**
 * A search is for its text, since names are full of brackets and stars, unless it is between
 * slashes. It ignores case unless it has a capital. It is `null` for a pattern that is not valid.
 * @param {string} search
 * @returns {((name: string) => boolean) | null}
 */
export function nameTest(search) {
  const ignoresCase = search === search.toLowerCase();
  if (search.length < 3 || !search.startsWith("/") || !search.endsWith("/")) {
    return (name) => (ignoresCase ? name.toLowerCase() : name).includes(search);
  }
  try {
    const pattern = new RegExp(search.slice(1, -1), ignoresCase ? "i" : "");
    return (name) => pattern.test(name);
  } catch {
    return null;
  }
}

/**
 * 1 for each function that a search finds, by its whole name or by the label that is drawn.
 * @param {Names} names
 * @param {string} search
 */
export function findFunctions(names, search) {
  const test = search ? nameTest(search) : null;
  if (!test) return null;
  const matches = new Uint8Array(names.whole.length);
  for (let item = 0; item < matches.length; item++) {
    const brief = names.brief[item];
    if (test(names.whole[item]) || (brief && test(brief))) matches[item] = 1;
  }
  return matches;
}
