// The cluster at a glance, with its problems first.

import { histogram, legend, stack } from "../charts.js";
import { h } from "../dom.js";
import { count, number, quantile, span } from "../format.js";
import { stateShares } from "../glance.js";
import { icon } from "../icons.js";
import { appLink, build, card, empty, hostLink, link, muted, table, when } from "../parts.js";
import { problemsOf } from "../problems.js";
import { to } from "../route.js";
import { may } from "../session.js";
import { awakeMeter, nodeName, nodeState } from "./nodes.js";
import { byUrgency, stateBadge } from "./rollouts.js";
/** @import { Glance } from "../glance.js" */
/** @import { Problem } from "../problems.js" */
/** @import * as wire from "../wire.js" */

/** Each card is a sample, and links to the whole. */
const ROWS = 6;

/** @param {Glance} glance */
export function overview(glance) {
  return [
    verdict(problemsOf(glance)),
    figures(glance),
    h("div.columns", { key: "cards" },
      hostsCard(glance.summary), wakesCard(glance.summary.wakes), may("inspect") && rolloutsCard(glance.apps), may("survey") && nodesCard(glance)),
  ];
}

/** @param {Problem[]} problems */
function verdict(problems) {
  const tone = problems[0]?.tone ?? "good";
  const headline = problems.length ? `${count(problems.length, "problem")} to look at` : "Nothing needs attention";
  return h("section.verdict", { class: tone }, h("h2", {}, icon(tone), headline), problems.length > 0 && h("ul", {}, problems.map(problemRow)));
}

/** @param {Problem} problem */
function problemRow({ tone, title, detail, href, hosts = [], more = 0 }) {
  return h("li", { key: title, class: tone }, icon(tone),
    h("div", {}, h("h3", {}, href ? link(href, title) : title), h("p.muted", {}, detail)),
    h("div.chips", {}, hosts.map(hostLink), more > 0 && href && link(href, `${number(more)} more`)));
}

/** @param {string} label @param {string} value @param {string} note @param {string} [href] */
const figure = (label, value, note, href) => h(href ? "a.figure" : "div.figure", { key: label, href }, muted(label), h("b", {}, value), muted(note));

/** @param {Glance} glance */
function figures({ summary, nodes, operations }) {
  const times = summary.wakes.map((wake) => wake.seconds);
  const { awake = 0, frozen = 0, hibernated = 0, asleep = 0 } = summary.states;
  const waiting = operations.filter((operation) => operation.state === "waiting").length;
  const up = nodes.filter(isUp).length;
  const leader = nodes.find((node) => node.leader);
  return h("div.figures", { key: "figures" },
    figure("Hosts", number(summary.hosts), `of ${count(summary.apps.length, "app")}`, to("hosts")),
    figure("Awake", number(awake), `${frozen ? `${number(frozen)} frozen, ` : ""}${number(asleep)} asleep`, to("hosts", { state: "awake" })),
    hibernated > 0 && figure("Hibernated", number(hibernated), "paused and saved", to("hosts", { state: "hibernated" })),
    figure("Median wake", times.length ? span(quantile(times, 0.5)) : "–", times.length ? `95% within ${span(quantile(times, 0.95))}` : "no wake yet"),
    may("inspect") && figure("Operations", number(operations.length), `${number(waiting)} waiting`, to("queue")),
    may("survey") && figure("Nodes up", `${up} of ${nodes.length}`, leader ? `${leader.name} leads` : "no leader", to("nodes")));
}

/** @param {wire.Member} node */
const isUp = (node) => node.answers ?? ["up", "draining", "drained"].includes(node.state);

/** @param {wire.Summary} summary */
function hostsCard(summary) {
  const { hosts, apps } = summary;
  const largest = apps.toSorted((a, b) => b.hosts - a.hosts).slice(0, ROWS);
  return card("Hosts by state", link(to("hosts"), "All hosts"), hosts === 0 ? empty("There are no hosts yet. torpor deploy makes the first.") : h("div.body", {},
    stack(stateShares(summary)), legend(stateShares(summary)),
    h("div.bars", {}, largest.map((app) => [link(to("hosts", { app: app.name }), app.name), stack(stateShares(app)), muted(number(app.hosts))]))));
}

/** @param {wire.Wake[]} wakes */
function wakesCard(wakes) {
  const [slowest] = wakes.toSorted((a, b) => b.seconds - a.seconds);
  if (!slowest) return card("Wake times", null, empty("No host has woken since the nodes started."));
  return card("Wake times", muted(`last ${count(wakes.length, "wake")}; slowest: `, hostLink(slowest.host)), h("div.body", {}, histogram(wakes.map((wake) => wake.seconds))));
}

/** @param {wire.App[]} apps */
function rolloutsCard(apps) {
  const rollouts = byUrgency(apps).flatMap((app) => app.rollout ?? []).slice(0, ROWS);
  return card("Rollouts", link(to("rollouts"), "All rollouts"), rollouts.length === 0 ? empty("Nothing has been deployed.") : table(rollouts, (r) => r.app, {
    App: (r) => appLink(r.app),
    State: stateBadge,
    Build: (r) => build(r.build),
    Began: (r) => when(r.started_at),
  }));
}

/** @param {Glance} glance */
function nodesCard({ nodes }) {
  const worst = nodes.toSorted((a, b) => Number(isUp(a)) - Number(isUp(b))).slice(0, ROWS);
  return card("Nodes", link(to("nodes"), "All nodes"), table(worst, (node) => node.name, {
    Node: nodeName,
    State: nodeState,
    Hosts: (node) => number(node.hosts),
    Awake: awakeMeter,
  }));
}
