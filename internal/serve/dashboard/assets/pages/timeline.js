// A host's timeline, and the wake times in it.

import { strip, wakeColumns } from "../charts.js";
import { h } from "../dom.js";
import { clock, now, quantile, span } from "../format.js";
import { card, empty, fed, muted, output, when } from "../parts.js";
import { toneOf } from "../tones.js";
/** @import { Feed } from "../feed.js" */
/** @import * as wire from "../wire.js" */

const CHARTED_WAKES = 48;

/** @param {Feed<wire.Timeline>} timeline */
export function timelineCard(timeline) {
  return card("Timeline", null, fed(timeline, ({ events, periods, incomplete }) => {
    const first = events.at(-1);
    const severalNodes = events.some((event) => event.node !== first?.node);
    return [
      incomplete && h("p.notice.warn", { key: "incomplete" }, "The store does not answer, so events from other nodes may be missing."),
      !first ? empty("Nothing has happened yet.") : [
        h("div.body", { key: "strip" }, drawing(events, periods, Date.parse(first.time)), h("div.ends.muted", {}, when(first.time), key(events, periods), "now")),
        h("ol.events.scroll", { key: "events", tabindex: 0, "aria-label": "Events" }, events.map((event) => eventRow(event, severalNodes))),
      ],
    ];
  }));
}

/** @param {wire.Event} event */
const isFailure = (event) => event.kind === "failure";

/** Failures are drawn last, so that no period hides one. @param {wire.Event[]} events @param {wire.Period[]} periods @param {number} start */
function drawing(events, periods, start) {
  const stretches = periods.map(({ state, node, from, until, interrupted }) => ({
    from: Math.max(Date.parse(from), start),
    until: until ? Date.parse(until) : now(),
    tone: interrupted ? toneOf("interrupted") : toneOf(state),
    title: `${state} on ${node} from ${clock(from)}${interrupted ? "; the node recorded no end" : until ? ` to ${clock(until)}` : ""}`,
  }));
  const failures = events.filter(isFailure).map(({ kind, time, text }) =>
    ({ from: Date.parse(time), until: Date.parse(time), tone: toneOf(kind), title: `${clock(time)}: ${text.split("\n")[0]}` }));
  return strip([...stretches.reverse(), ...failures], start, now());
}

/** Names the colours that the drawing has. @param {wire.Event[]} events @param {wire.Period[]} periods */
function key(events, periods) {
  const words = new Set([...periods.map(({ state, interrupted }) => (interrupted ? "interrupted" : state)), ...events.filter(isFailure).map(({ kind }) => kind)]);
  return h("ul.legend", {}, [...words].sort().map((word) => h("li", { key: word, class: toneOf(word) }, word)));
}

/** @param {wire.Event} event @param {boolean} withNode */
function eventRow({ kind, time, node, text }, withNode) {
  const [headline, rest] = splitMessage(text);
  return h("li", { key: `${time} ${node} ${kind}`, class: toneOf(kind) }, h("div", {}, headline, withNode && muted(` · ${node}`)), when(time), output(rest));
}

/** Parts a message's first line from the indented ones, which end with the app's output. @param {string} text */
export function splitMessage(text) {
  const [headline, ...rest] = text.split("\n");
  return [headline, rest.map((line) => line.replace(/^ {2}/, "")).join("\n")];
}

/** @param {Feed<wire.Timeline>} timeline */
export function wakesCard({ data }) {
  const wakes = (data?.events ?? []).flatMap(({ time, seconds }) => (seconds ? [{ time, seconds }] : [])).slice(0, CHARTED_WAKES).reverse();
  const median = quantile(wakes.map((wake) => wake.seconds), 0.5);
  return data && card("Wake times", wakes.length > 0 && muted(`median ${span(median)}`),
    wakes.length === 0 ? empty("The host has not woken yet.") : h("div.body", {}, wakeColumns(wakes)));
}
