// Nodes with their leases and their losses, and regions.

import { meter } from "../charts.js";
import { h } from "../dom.js";
import { count, number, span } from "../format.js";
import { badge, card, link, muted, row, table } from "../parts.js";
import { place, to } from "../route.js";
import { lossesCard, lossPage, presentLoss, toLoss } from "./losses.js";
/** @import { Glance } from "../glance.js" */
/** @import { Content } from "../pages.js" */
/** @import * as wire from "../wire.js" */

/** @param {wire.Member} node */
export const nodeName = (node) => row(h("b", {}, node.name), node.leader && h("span.tag", {}, "leader"));

/** Without a quorum the server says whether each node answers, since its state may be out of date. @param {wire.Member} node */
export function nodeState({ state, answers }) {
  if (answers && state !== "up") return row(badge("answers", "good"), muted(`was ${state}`));
  return state === "unreachable" ? badge(state, "bad") : badge(state);
}

/** @param {wire.Member} node */
const isWorker = (node) => node.roles.includes("worker");

/** @param {wire.Member} node */
export function awakeMeter(node) {
  const { awake, capacity, full, state } = node;
  if (!isWorker(node)) return muted("no worker");
  return state === "unreachable" ? muted("unknown") : meter(awake, capacity, full ? "warn" : "good", `${number(awake)} of ${number(capacity)}`);
}

/** A hibernated host keeps its slot, so the meter counts it too. @param {wire.Member} node @param {wire.Summary} summary */
function hibernated({ name }, summary) {
  const hosts = summary.nodes.find((node) => node.name === name)?.states.hibernated;
  return hosts && h("small", {}, link(to("hosts", { node: name, state: "hibernated" }), `${number(hosts)} hibernated`));
}

/** @param {wire.Member} node @param {wire.NodeLoss[]} losses */
function hostCount(node, losses) {
  const loss = presentLoss(losses, node);
  return [link(to("hosts", { node: node.name }), number(node.hosts)), loss && h("small", {}, link(toLoss(loss), `had ${number(loss.hosts)}`))];
}

/** Without a quorum no renewal is counted, so the log's last word says nothing of the present. @param {wire.Member} node @param {boolean} quorum */
function leaseMeter({ lease, state }, quorum) {
  if (!lease) return muted("none");
  if (!quorum) return muted("unknown");
  const left = lease.term_seconds - lease.age_seconds;
  return [
    meter(left, lease.term_seconds, state === "silent" ? "bad" : "good", left > 0 ? `${span(left)} left` : `over for ${span(-left)}`),
    h("small.muted", {}, count(lease.renewals, "renewal")),
  ];
}

/** @param {wire.Member[]} cutOff */
const storeTrouble = (cutOff) => cutOff.length > 0 && h("small.reason.bad", {}, `Calls from ${cutOff.map((node) => node.name).join(", ")} fail.`);

/** @param {AbortSignal} life @returns {Content} */
export function nodesPage(life) {
  const loss = place().name;
  return loss ? lossPage(life, loss) : { view: nodeList };
}

/** @param {Glance} glance */
function nodeList({ nodes, warnings, losses, no_quorum, regions, summary }) {
  return [
    // The banner above every page tells of a lost quorum.
    !no_quorum && warnings.map((text) => h("p.notice.warn.sentence", {}, text)),
    card("Nodes and leases", muted(count(nodes.filter((node) => node.voter).length, "voter")), table(nodes, (node) => node.name, {
      Node: (node) => [nodeName(node), h("small.muted", {}, node.address)],
      State: (node) => row(nodeState(node), node.reason && muted(node.reason), node.store_down && badge("no store", "bad"), node.full && badge("full", "warn")),
      Lease: (node) => leaseMeter(node, !no_quorum),
      Roles: (node) => [node.roles.join(", "), h("small.muted", {}, `in ${node.region}`)],
      Hosts: (node) => hostCount(node, losses),
      Awake: (node) => [awakeMeter(node), hibernated(node, summary)],
      Standbys: (node) => isWorker(node) && number(node.standbys),
      Version: (node) => [node.version, h("small.muted", {}, `enrollment ${node.enrollment}`)],
    })),
    lossesCard(losses),
    card("Regions", null, table(regions, (region) => region.name, {
      Region: (region) => h("b", {}, region.name),
      Store: ({ name, store, migration }) => [
        h("code", {}, store),
        storeTrouble(nodes.filter((node) => node.region === name && node.store_down)),
        migration && h("small", {}, row(badge(migration.state), muted(migration.message ?? `to ${migration.store}`))),
      ],
      Nodes: (region) => number(region.nodes),
      Hosts: (region) => number(region.hosts),
    })),
  ];
}
