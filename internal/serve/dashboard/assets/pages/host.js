// One host: how it stands, and what its node remembers of it.

import * as api from "../api.js";
import { meter } from "../charts.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { number, span } from "../format.js";
import { icon } from "../icons.js";
import { appLink, badge, build, card, facts, fed, link, muted, output, row, when } from "../parts.js";
import { meaningOf } from "../problems.js";
import { to, toHost } from "../route.js";
import { may } from "../session.js";
import { hibernate, restart, wakeOrSleep } from "../verbs.js";
import { retryHost } from "./steering.js";
import { labelled } from "./builds.js";
import { hostState, labelLinks } from "./hosts.js";
import { followLog } from "./log.js";
import { formerNodes, lostNodeNotice } from "./losses.js";
import { operationTable } from "./queue.js";
import { openRestore } from "./restore.js";
import { splitMessage, timelineCard, wakesCard } from "./timeline.js";
import { openUsage } from "./usage.js";
/** @import { Child } from "../dom.js" */
/** @import { Glance } from "../glance.js" */
/** @import { Content } from "../pages.js" */
/** @import * as wire from "../wire.js" */

/** @typedef {{host: wire.Host, records?: ReturnType<typeof openRecords>, restore?: ReturnType<typeof openRestore>, usage?: () => Child}} Present */
/** @typedef {{gone: string, restore?: ReturnType<typeof openRestore>}} Gone */

/** @param {AbortSignal} life @param {string} name @returns {Content} */
export function hostPage(life, name) {
  const records = keeper(life, (signal) => openRecords(signal, name));
  const restore = keeper(life, (signal, incarnation) => openRestore(signal, name, incarnation));
  const usage = keeper(life, (signal, incarnation) => openUsage(signal, name, incarnation));
  /** The life of the name that this page has last shown. @type {string | undefined} */
  let seen;

  /** @param {wire.Host} host @returns {Present} */
  function present(host) {
    // The records are on the host's node, and are asked for by its own name.
    if (host.name !== name) {
      location.replace(toHost(host.name));
      return { host };
    }
    seen = host.incarnation;
    /** @type {Present} */
    const parts = { host, usage: may("meter") ? usage.keep(seen) : undefined };
    if (may("inspect")) {
      parts.records = records.keep(`${seen} ${host.node}`);
      parts.restore = restore.keep(seen);
      parts.restore.notice(`${host.node} ${host.epoch} ${host.replication.point}`);
    }
    return parts;
  }

  /** @param {api.Failure} failure @returns {Gone} */
  function gone({ message }) {
    records.drop();
    usage.drop();
    const kept = may("inspect") ? restore.keep(seen ?? "deleted") : undefined;
    kept?.notice("gone");
    return { gone: seen ? `${name} has been deleted.` : message, restore: kept };
  }

  const page = new Feed(life, async (signal) => {
    try {
      return present(await api.host(signal, name));
    } catch (error) {
      const failure = api.failureOf(error);
      if (failure.code !== "not-found") throw error;
      return gone(failure);
    }
  });
  return { view: (glance) => fed(page, (found) => ("host" in found ? view(found, glance) : goneView(found, name))) };
}

/**
 * Keeps a part of the page open for as long as it is asked for with the same key.
 * @template T @param {AbortSignal} page @param {(life: AbortSignal, key: string) => T} open
 */
function keeper(page, open) {
  /** @type {{key: string, stop: AbortController, part: T} | undefined} */
  let kept;
  function drop() {
    kept?.stop.abort();
    kept = undefined;
  }
  /** @param {string} key */
  function keep(key) {
    if (kept?.key !== key) {
      drop();
      const stop = new AbortController();
      kept = { key, stop, part: open(AbortSignal.any([page, stop.signal]), key) };
    }
    return kept.part;
  }
  return { keep, drop };
}

/** @param {AbortSignal} life @param {string} name */
function openRecords(life, name) {
  const timeline = new Feed(life, (signal) => api.timeline(signal, name), 30_000);
  return { timeline, log: followLog(life, name, () => timeline.nudge()) };
}

/** @param {string} name */
const auditLink = (name) => may("manage") && h("a.button", { href: to("audit", { host: name }) }, "Audit trail");

/** @param {Present} parts @param {Glance} glance */
function view({ host, records, restore, usage }, { apps, operations, nodes, losses }) {
  const app = apps.find(({ name }) => name === host.app);
  const queued = operations.filter((operation) => operation.host === host.name);
  return [
    h("div.toolbar", { key: "toolbar" }, hostState(host), row(
      auditLink(host.name), retryHost(host, app), restart(host), hibernate(host), wakeOrSleep(host))),
    host.problem && trouble(host, host.problem),
    lostNodeNotice(host, nodes, losses),
    card("Details", null, details(host, app)),
    queued.length > 0 && card("Operations", null, operationTable(queued)),
    records && [h("div.columns", { key: "records" }, timelineCard(records.timeline), wakesCard(records.timeline)), records.log()],
    restore?.view(),
    usage?.(),
  ];
}

/** @param {Gone} parts @param {string} name */
const goneView = ({ gone, restore }, name) => [
  h("div.toolbar", { key: "toolbar" }, badge("gone", "plain"), auditLink(name)),
  h("p.notice.plain", { role: "status" }, gone),
  restore?.viewOfDeleted(),
];

/** @param {wire.Host} host @param {string} problem */
function trouble({ last_failure, replication, config_error }, problem) {
  const { tone, words, detail } = meaningOf(problem);
  const explains = last_failure && ([last_failure.reason, "crashing"].includes(problem) || problem.startsWith("held"));
  const [headline, failure] = explains ? splitMessage(last_failure.message) : [];
  return h("section.verdict", { key: "trouble", class: tone }, h("h2", {}, icon(tone), `This host is ${words}`),
    h("div.body", {}, h("p", {}, detail), headline && h("p", {}, h("b", {}, headline)),
      [failure, replication.error, replication.problems?.join("\n"), config_error].map(output)));
}

/** @param {wire.Host} host @param {wire.App | undefined} app */
function details(host, app) {
  const { point, healthy, lag_seconds, slow, transfer } = host.replication;
  return facts({
    App: appLink(host.app),
    Node: host.node && [link(to("hosts", { node: host.node }), host.node), muted(` in ${host.region}`)],
    Standby: host.standby,
    "Lost nodes": formerNodes(host),
    Build: app ? labelled(app, host.build) : build(host.build),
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
    Labels: labelLinks(host.labels),
    Limits: limitList(host),
    "Sleeps after": host.settings.idle,
    "Hibernates after": host.settings.hibernate,
    Created: when(host.created_at),
  });
}

/** @param {wire.Host} host */
function limitList({ limits, settings }) {
  const words = { memory: "memory", cpu: "CPU", disk: "disk", processes: "processes", open_files: "open files" };
  const lines = /** @type {(keyof wire.Limits)[]} */ (Object.keys(words)).filter((key) => limits[key]).map((key) =>
    h("p", { key }, `${words[key]} ${limits[key]}`, settings.limits?.[key] && muted(" (its own)")));
  return lines.length > 0 ? lines : muted("none set");
}
