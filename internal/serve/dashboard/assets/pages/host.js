// One host: how it stands, and what its node remembers of it.

import * as api from "../api.js";
import { meter } from "../charts.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { moment, number, span } from "../format.js";
import { icon } from "../icons.js";
import { appLink, build, card, empty, facts, fed, link, muted, output, row, table, when } from "../parts.js";
import { meaningOf } from "../problems.js";
import { to, toHost } from "../route.js";
import { may } from "../session.js";
import { restart, retryHost, wakeOrSleep } from "../verbs.js";
import { hostState } from "./hosts.js";
import { followLog } from "./log.js";
import { operationTable } from "./queue.js";
import { timelineCard, wakesCard } from "./timeline.js";
/** @import { Glance } from "../glance.js" */
/** @import { Content } from "../pages.js" */
/** @import * as wire from "../wire.js" */

/** @param {AbortSignal} life @param {string} name @returns {Content} */
export function hostPage(life, name) {
  /** @type {ReturnType<typeof openRecords> | undefined} */
  let records;
  const host = new Feed(life, async (signal) => {
    const found = await api.host(signal, name);
    // The records are on the host's node, and are asked for by its own name.
    const where = `${found.incarnation} ${found.node}`;
    if (found.name !== name) location.replace(toHost(found.name));
    else if (may("inspect") && records?.where !== where) {
      records?.stop.abort();
      records = openRecords(life, name, where);
    }
    return found;
  });
  return { view: (glance) => fed(host, (found) => view(found, glance, records)) };
}

/** @param {AbortSignal} page @param {string} name @param {string} where */
function openRecords(page, name, where) {
  const stop = new AbortController();
  const life = AbortSignal.any([page, stop.signal]);
  const timeline = new Feed(life, (signal) => api.timeline(signal, name), 30_000);
  // This call lists the store.
  const points = new Feed(life, (signal) => api.points(signal, name), 30_000);
  return { where, stop, timeline, points, log: followLog(life, name, () => timeline.nudge()) };
}

/** @param {wire.Host} host @param {Glance} glance @param {ReturnType<typeof openRecords> | undefined} records */
function view(host, { apps, operations }, records) {
  const queued = operations.filter((operation) => operation.host === host.name);
  return [
    h("div.toolbar", { key: "toolbar" }, hostState(host), row(
      may("manage") && h("a.button", { href: to("audit", { host: host.name }) }, "Audit trail"),
      retryHost(host, apps.find((app) => app.name === host.app)), restart(host), wakeOrSleep(host))),
    host.problem && trouble(host, host.problem),
    card("Details", null, details(host)),
    queued.length > 0 && card("Operations", null, operationTable(queued)),
    records && [
      h("div.columns", { key: "records" }, timelineCard(records.timeline, host),
        h("div.page", {}, wakesCard(records.timeline), card("Restore points", muted("newest first"), fed(records.points, pointTable)))),
      records.log(),
    ],
  ];
}

/** @param {wire.Host} host @param {string} problem */
function trouble({ last_failure, replication, config_error }, problem) {
  const { tone, words, detail } = meaningOf(problem);
  const failure = last_failure?.reason === problem || problem.startsWith("held") ? last_failure?.message : undefined;
  return h("section.verdict", { key: "trouble", class: tone }, h("h2", {}, icon(tone), `This host is ${words}`),
    h("div.body", {}, h("p", {}, detail), [failure, replication.error, replication.problems?.join("\n"), config_error].map(output)));
}

/** @param {wire.Host} host */
function details(host) {
  const { point, healthy, lag_seconds, slow, transfer } = host.replication;
  return facts({
    App: appLink(host.app),
    Node: host.node && [link(to("hosts", { node: host.node }), host.node), muted(` in ${host.region}`)],
    Standby: host.standby,
    Build: build(host.build),
    "Last good build": host.good_build !== host.build && build(host.good_build),
    "Held to": build(host.held_by),
    "Pinned to": build(host.pinned),
    Rollouts: host.hold,
    Variables: host.config_pending && "a change has yet to pass",
    Data: point ? [healthy && lag_seconds === 0 ? "saved at point " : `${span(lag_seconds)} behind, at point `, h("code", {}, point)] : "none yet",
    "Slow answers": slow?.map((advice) => h("p", {}, advice)),
    Transfer: transfer && meter(transfer.done_bytes, transfer.total_bytes, "busy", transfer.action),
    Requests: `${number(host.in_flight)} in flight, ${number(host.waiting)} waiting`,
    Process: host.pid && String(host.pid),
    Transition: host.transition && [host.transition, host.target && ` to ${host.target}`, host.phase && muted(` (${host.phase})`)],
    "Given up": host.given_up,
    Fence: host.fence && `generation ${host.fence.generation}${host.fence.owner ? `, by ${host.fence.owner}` : ""}`,
    "Last failure": host.last_failure && [`${host.last_failure.reason}, `, when(host.last_failure.at)],
    Aliases: host.aliases.join(", ") || muted("none"),
    Created: when(host.created_at),
  });
}

/** @param {wire.PointList} list */
function pointTable({ points }) {
  return points.length === 0 ? empty("Nothing has been saved yet.") : h("div.scroll.short", { tabindex: 0 }, table(points, (point) => point.id, {
    Point: (point) => h("code", {}, point.id),
    Saved: (point) => moment(point.time),
    "Epoch's cause": (point) => point.cause,
  }));
}
