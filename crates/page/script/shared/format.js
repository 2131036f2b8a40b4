// Writes numbers as the text reports do.

const SCALES = {
  ns: { step: 1000, labels: ["ns", "us", "ms", "s"] },
  bytes: { step: 1024, labels: ["B", "KiB", "MiB", "GiB", "TiB"] },
};
const GROUPED = new Intl.NumberFormat("en");
/** By the number of decimals. A half goes to the even digit, as it does in the text reports. */
const ROUNDED = [0, 1, 2].map((decimals) => {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return new Intl.NumberFormat("en", { ...digits, useGrouping: false, roundingMode: "halfEven" });
});

/**
 * Such as `1.50 MiB` or `1,024`.
 * @param {number} value
 * @param {Unit["unit"]} unit
 */
export function figure(value, unit) {
  if (unit === "count") return GROUPED.format(value);
  const { step, labels } = SCALES[unit];
  let [scaled, index] = [Math.abs(value), 0];
  while (scaled >= step && index + 1 < labels.length) {
    scaled /= step;
    index++;
  }
  let decimals = 0;
  if (index > 0 && scaled < 100) decimals = scaled < 10 ? 2 : 1;
  return `${value < 0 ? "-" : ""}${ROUNDED[decimals].format(scaled)} ${labels[index]}`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${figure(count, "count")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * A figure that says what it counts.
 * @param {number} value
 * @param {Unit} unit
 */
export function amount(value, { unit, noun = "event" }) {
  return unit === "count" ? counted(value, noun) : figure(value, unit);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  if (whole <= 0) return "-";
  const share = (100 * part) / whole;
  return share > 0 && share < 0.1 ? "<0.1%" : `${ROUNDED[1].format(share)}%`;
}

/**
 * Such as `+12.5%`.
 * @param {number} after
 * @param {number} before
 */
export function growth(after, before) {
  if (after === before) return "no change";
  if (before === 0) return "new";
  if (after === 0) return "gone";
  const change = ROUNDED[1].format((100 * (after - before)) / before);
  return `${after > before ? "+" : ""}${change}%`;
}
