// A host's timeline, and the wake times in it.

import { strip, wakeColumns } from "../charts.js";
import { h } from "../dom.js";
import { clock, now, quantile, span } from "../format.js";
import { card, empty, fed, muted, output, when } from "../parts.js";
import { toneOf } from "../tones.js";
/** @import { Feed } from "../feed.js" */
/** @import * as wire from "../wire.js" */

const CHARTED_WAKES = 48;

/** @param {Feed<wire.Timeline>} timeline @param {wire.Host} host */
export function timelineCard(timeline, host) {
  return card("Timeline", muted("on its present node"), fed(timeline, ({ events }) => {
    const first = events.at(-1);
    return !first ? empty("Nothing has happened here yet.") : [
      h("div.body", {}, strip(stretches(events, host), Date.parse(first.time), now()), h("div.ends.muted", {}, when(first.time), "now")),
      h("ol.events.scroll", { tabindex: 0, "aria-label": "Events" }, events.map(eventRow)),
    ];
  }));
}

/** When the host was awake, and when it failed. @param {wire.Event[]} events newest first @param {wire.Host} host */
function stretches(events, host) {
  // A node that is killed notes no stop, so a wake lasts only until the next sign that it was over.
  let over = host.pid ? now() : undefined;
  return events.flatMap(({ kind, time, text }) => {
    if (kind === "note" || kind === "swap") return [];
    const from = Date.parse(time);
    const until = kind === "wake" ? (over ?? from) : from;
    if (kind === "failure") over ??= from;
    else over = kind === "stop" ? from : undefined;
    return kind === "stop" ? [] : [{ from, until, tone: toneOf(kind), title: `${clock(time)}: ${text}` }];
  }).reverse();
}

/** @param {wire.Event} event */
function eventRow({ kind, time, text }) {
  const [headline, ...rest] = text.split("\n");
  return h("li", { key: time, class: toneOf(kind) }, h("div", {}, headline), when(time), output(rest.map((line) => line.replace(/^ {2}/, "")).join("\n")));
}

/** @param {Feed<wire.Timeline>} timeline */
export function wakesCard({ data }) {
  const wakes = (data?.events ?? []).flatMap(({ time, seconds }) => (seconds ? [{ time, seconds }] : [])).slice(0, CHARTED_WAKES).reverse();
  const median = quantile(wakes.map((wake) => wake.seconds), 0.5);
  return data && card("Wake times", wakes.length > 0 && muted(`median ${span(median)}`),
    wakes.length === 0 ? empty("The host has not woken here yet.") : h("div.body", {}, wakeColumns(wakes)));
}
