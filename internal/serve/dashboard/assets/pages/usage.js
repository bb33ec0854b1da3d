// What one host has used, in charts.

import * as api from "../api.js";
import { trend } from "../charts.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { moment, now, number, size, span } from "../format.js";
import { card, fed, select } from "../parts.js";
/** @import * as wire from "../wire.js" */

/** @typedef {"requests" | "cpu_seconds" | "memory_byte_seconds" | "awake_seconds" | "bytes_in" | "bytes_out" | "data_bytes" | "stored_bytes"} FigureName */
/** @typedef {{name: FigureName, title: string, unit?: number, format: (value: number) => string}} Figure unit is what the API's value is divided by */

const HOUR = 3600_000;

/** @param {number} seconds */
const duration = (seconds) => (seconds ? span(seconds) : "0 s");

/** @type {Figure[]} */
export const figures = [
  { name: "cpu_seconds", title: "CPU", format: duration },
  { name: "memory_byte_seconds", title: "Memory", unit: 3600, format: (value) => `${size(value)}·h` },
  { name: "awake_seconds", title: "Awake", format: duration },
  { name: "requests", title: "Requests", format: number },
  { name: "bytes_in", title: "Received", format: size },
  { name: "bytes_out", title: "Sent", format: size },
  { name: "data_bytes", title: "Data", format: size },
  { name: "stored_bytes", title: "In the store", format: size },
];

/** @param {Figure} figure @param {Record<FigureName, number>} usage */
export const valueOf = ({ name, unit = 1 }, usage) => usage[name] / unit;

export const periods = { "": "Last 24 hours", month: "Last 30 days" };

/** The present hour, or day in UTC, is the last of the period. @param {string | undefined} period */
export const startOf = (period) =>
  period === "month" ? new Date(now() - 29 * 24 * HOUR).toISOString().slice(0, 10) : new Date(now() - 23 * HOUR).toISOString();

/** @param {string[]} notes */
export const incomplete = (notes) => notes.map((note) => h("p.notice.warn", { key: note }, `Incomplete: ${note}`));

/** Returns the card's view. @param {AbortSignal} life @param {string} name @param {string} incarnation */
export function openUsage(life, name, incarnation) {
  let period = "";
  // A report has every node write to the store.
  const report = new Feed(life, (signal) => api.hostUsage(signal, name, { incarnation, from: startOf(period), step: period ? "day" : "hour" }), 60_000, { costly: true });
  const choose = (/** @type {string} */ next) => {
    period = next;
    report.restart();
  };
  return () => card("Usage", select("Period of usage", period, periods, choose), fed(report, (usage) => [
    incomplete(usage.incomplete),
    h("div.trends", { key: "trends" }, figures.map((figure) => chart(figure, usage, period ? "30 days ago" : "24 h ago"))),
  ]));
}

/** @param {Figure} figure @param {wire.HostUsage} usage @param {string} start */
function chart(figure, usage, start) {
  const { title, format } = figure;
  const columns = (usage.steps ?? []).map((step) => ({ value: valueOf(figure, step), title: `${format(valueOf(figure, step))}, from ${moment(step.from)}` }));
  return h("figure", { key: title },
    h("figcaption", {}, title, " ", h("b", {}, format(valueOf(figure, usage)))),
    trend(`${title}, from ${start} to now`, columns, format, start));
}
