// Charts in SVG. Widths are percentages and heights pixels, so they fit any screen and their text keeps its size.

import { h } from "./dom.js";
import { clock, count, number, span } from "./format.js";
/** @import { Tone } from "./tones.js" */

/** @typedef {{label: string, value: number, tone: Tone, href?: string}} Share */
/** @typedef {{value: number, title: string}} Column */
/** @typedef {{at: number, text: string}} Mark a label on the bottom edge, at 0 to 1 */

/** @param {number} fraction */
const percent = (fraction) => `${(fraction * 100).toFixed(2)}%`;

/** @param {Tone} tone @param {number} from @param {number} width @param {string} title */
const band = (tone, from, width, title) =>
  h("rect", { class: tone, x: percent(from), width: percent(width), height: "100%" }, h("title", {}, title));

/** A whole in its parts. Even one host in 100,000 can be seen. @param {Share[]} shares */
export function stack(shares) {
  const shown = shares.filter((share) => share.value > 0);
  const least = shown.reduce((sum, share) => sum + share.value, 0) / 80;
  const total = shown.reduce((sum, share) => sum + Math.max(share.value, least), 0);
  const words = (/** @type {Share} */ share) => `${number(share.value)} ${share.label}`;
  let filled = 0;
  return h("svg.stack", { role: "img", "aria-label": shown.map(words).join(", ") || "none" }, shown.map((share) => {
    const [from, width] = [filled, Math.max(share.value, least) / total];
    filled += width;
    return band(share.tone, from, width, words(share));
  }));
}

/** @param {Share[]} shares */
export const legend = (shares) =>
  h("ul.legend", {}, shares.map(({ label, value, tone, href }) =>
    value > 0 && h("li", { key: label, class: tone }, h(href ? "a" : "span", { href }, h("b", {}, number(value)), ` ${label}`))));

/** @param {number} value @param {number} most @param {Tone} tone @param {string} text */
export const meter = (value, most, tone, text) =>
  h("span.meter", {}, h("svg.stack", { "aria-hidden": "true" }, value > 0 && band(tone, 0, Math.min(1, Math.max(value / most, 0.03)), text)), h("span", {}, text));

/** The next of 2, 4, 6, 8 or 10 times a power of ten, whose half is also round. @param {number} value */
function roundUp(value) {
  const step = 2 * 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / step) * step;
}

/** @param {string} label @param {Column[]} columns @param {(value: number) => string} scale @param {Mark[]} marks */
function columnChart(label, columns, scale, marks, kind = "plot", height = 120) {
  const [top, slots] = [8, Math.max(columns.length, 16)];
  const most = roundUp(Math.max(...columns.map((column) => column.value)) || 1);
  const rule = (/** @type {number} */ part) => {
    const y = top + height * (1 - part);
    return [h("line", { x2: "100%", y1: y, y2: y }), part > 0 && h("text", { x: -8, y: y + 4, "text-anchor": "end" }, scale(most * part))];
  };
  const bar = (/** @type {Column} */ { value, title }, /** @type {number} */ i) => {
    const tall = Math.max((value / most) * height, 2);
    const x = (slots - columns.length + i + 0.12) / slots;
    return value > 0 && h("rect", { x: percent(x), width: percent(0.76 / slots), y: top + height - tall, height: tall, rx: 2 }, h("title", {}, title));
  };
  const mark = (/** @type {Mark} */ { at, text }) =>
    h("text", { x: percent(at), y: top + height + 18, "text-anchor": at === 0 ? "start" : at > 0.95 ? "end" : "middle" }, text);
  return h("div", { class: kind }, h("svg", { role: "img", "aria-label": label, height: top + height + 22 }, [0, 0.5, 1].map(rule), columns.map(bar), marks.map(mark)));
}

/** How wake times are spread, on a logarithmic scale. @param {number[]} times in seconds */
export function histogram(times) {
  const buckets = 28;
  const low = Math.max(Math.min(...times), 1e-4) / 1.5;
  const ratio = (Math.max(...times, low) * 1.5) / low;
  const edge = (/** @type {number} */ part) => span(low * ratio ** part);
  const along = (/** @type {number} */ time) => Math.log(time / low) / Math.log(ratio);
  const places = times.map((time) => Math.max(Math.floor(buckets * along(time)), 0));
  const columns = Array.from({ length: buckets }, (_, i) => {
    const value = places.filter((place) => place === i).length;
    return { value, title: `${count(value, "wake")} of ${edge(i / buckets)} to ${edge((i + 1) / buckets)}` };
  });
  // The finest round tick marks that all fit on a phone's screen.
  const marks = [[1, 2, 5], [1, 3], [1]].map((steps) => [1e-4, 1e-3, 0.01, 0.1, 1, 10, 100]
    .flatMap((power) => steps.map((step) => ({ at: along(step * power), text: span(step * power) })))
    .filter(({ at }) => at >= 0 && at <= 1));
  return columnChart(`How long the last ${count(times.length, "wake")} took`, columns, number, marks.find((set) => set.length <= 5) ?? []);
}

/** One column a wake. @param {{time: string, seconds: number}[]} wakes oldest first */
export function wakeColumns(wakes) {
  const columns = wakes.map(({ time, seconds }) => ({ value: seconds, title: `${span(seconds)} at ${clock(time)}` }));
  return columnChart(`The time of each of the last ${count(wakes.length, "wake")}`, columns, span, [{ at: 0, text: "earlier" }, { at: 1, text: "latest" }]);
}

/** One low column for each step of a span. @param {string} label @param {Column[]} columns @param {(value: number) => string} scale @param {string} start */
export const trend = (label, columns, scale, start) => columnChart(label, columns, scale, [{ at: 0, text: start }, { at: 1, text: "now" }], "trend", 64);

/** Stretches of time between two moments. @param {{from: number, until: number, tone: Tone, title: string}[]} stretches @param {number} from @param {number} until */
export function strip(stretches, from, until) {
  const whole = Math.max(until - from, 1);
  return h("svg.stack.strip", { role: "img", "aria-label": "When the host was awake, and when it failed" }, stretches.map((stretch) =>
    band(stretch.tone, Math.min((stretch.from - from) / whole, 0.994), Math.max((stretch.until - stretch.from) / whole, 0.006), stretch.title)));
}
