// Nodes with their leases, and regions.

import { meter } from "../charts.js";
import { h } from "../dom.js";
import { count, number, span } from "../format.js";
import { badge, card, link, muted, row, table } from "../parts.js";
import { to } from "../route.js";
/** @import { Glance } from "../glance.js" */
/** @import * as wire from "../wire.js" */

/** @param {wire.Member} node */
export const nodeName = (node) => row(h("b", {}, node.name), node.leader && h("span.tag", {}, "leader"));

/** Without a quorum nobody notices that a node has gone. @param {wire.Member} node @param {boolean} quorum */
export const nodeState = ({ state }, quorum) => badge(quorum || state !== "up" ? state : "was up");

/** @param {wire.Member} node */
export const awakeMeter = ({ roles, awake, capacity, full }) =>
  roles.includes("worker") ? meter(awake, capacity, full ? "warn" : "good", `${number(awake)} of ${number(capacity)}`) : muted("no worker");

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

/** @param {Glance} glance */
export function nodeList({ nodes, warnings, regions, summary }) {
  return [
    warnings.map((text) => h("p.notice.warn.sentence", {}, text)),
    card("Nodes and leases", muted(count(nodes.filter((node) => node.voter).length, "voter")), table(nodes, (node) => node.name, {
      Node: (node) => [nodeName(node), h("small.muted", {}, node.address)],
      State: (node) => row(nodeState(node, summary.quorum), node.reason && muted(node.reason),
        node.store_down && badge("no store", "bad"), node.full && badge("full", "warn")),
      Lease: (node) => leaseMeter(node, summary.quorum),
      Roles: (node) => [node.roles.join(", "), h("small.muted", {}, `in ${node.region}`)],
      Hosts: (node) => link(to("hosts", { node: node.name }), number(node.hosts)),
      Awake: awakeMeter,
      Version: (node) => [node.version, h("small.muted", {}, `enrollment ${node.enrollment}`)],
    })),
    card("Regions", null, table(regions, (region) => region.name, {
      Region: (region) => h("b", {}, region.name),
      Store: ({ store, migration }) => [
        h("code", {}, store),
        migration && h("small", {}, row(badge(migration.state), muted(migration.message ?? `to ${migration.store}`))),
      ],
      Nodes: (region) => number(region.nodes),
      Hosts: (region) => number(region.hosts),
    })),
  ];
}
