// Numbers and times, for people.

/** How far the node's clock is ahead of this machine's. */
let skew = 0;

/** @param {string} time the node's present time */
export function setClock(time) {
  skew = Date.parse(time) - Date.now();
}

export const now = () => Date.now() + skew;

/** @param {number} n */
export const number = (n) => n.toLocaleString("en-US");

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 5);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

/** @param {string} build */
export const shortID = (build) => build.slice(0, 12);

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 0.9995) return `${Number((seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0))} ms`;
  return seconds < 10 ? `${Number(seconds.toFixed(1))} s` : age(seconds);
}

/** @param {number} seconds */
export function age(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

/** @param {string} time */
export function relative(time) {
  const seconds = (now() - Date.parse(time)) / 1000;
  return seconds < -2 ? `in ${age(-seconds)}` : `${age(seconds)} ago`;
}

const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const momentFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

/** @param {string | number} time */
export const clock = (time) => clockFormat.format(new Date(time));

/** @param {string} time */
export const moment = (time) => momentFormat.format(new Date(time));

/** By nearest rank. @param {number[]} values @param {number} q */
export const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.ceil(q * values.length) - 1] ?? 0;
