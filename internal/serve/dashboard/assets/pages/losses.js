// Lost nodes: which hosts each had, and where they went.

import * as api from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { count, moment, number } from "../format.js";
import { appLink, badge, card, empty, facts, fed, hostLink, link, muted, pager, row, table, when } from "../parts.js";
import { place, to } from "../route.js";
/** @import { Content } from "../pages.js" */
/** @import * as wire from "../wire.js" */

const PAGE = 50;

/** @type {Record<string, string>} */
const reasons = { silent: "it went silent", "no-store": "it could not reach its store", operator: "an operator fenced it" };

/** @param {wire.NodeLoss} loss @param {string} [after] */
export const toLoss = ({ id }, after) => to(`nodes/${id}`, { after });

/** The loss that a node has not come back from. @param {wire.NodeLoss[]} losses @param {wire.Member} node */
export const presentLoss = (losses, node) => losses.find((loss) => loss.id === node.enrollment);

/** @param {wire.NodeLoss} loss */
const successors = ({ moved_to }) => Object.entries(moved_to).map(([node, hosts]) => `${number(hosts)} to ${node}`).join(", ");

/** @param {wire.NodeLoss} loss */
export const lossInWords = (loss) => `It had ${count(loss.hosts, "host")}. ${loss.moved ? `Moved: ${successors(loss)}` : "None has moved yet"}.`;

/** @param {wire.NodeLoss} loss */
const lossState = ({ state, ended_at }) => row(badge(state, state === "lost" ? "bad" : "plain"), ended_at && muted(when(ended_at)));

/** @param {wire.NodeLoss[]} losses */
export function lossesCard(losses) {
  return losses.length > 0 && card("Lost nodes", muted("newest first"), table(losses, (loss) => loss.id, {
    Node: (loss) => [h("b", {}, loss.node), h("small.muted", {}, reasons[loss.reason] ?? loss.reason)],
    Lost: (loss) => when(loss.at),
    State: lossState,
    Had: (loss) => h("a", { href: toLoss(loss), "aria-label": `The ${count(loss.hosts, "host")} that ${loss.node} had` }, count(loss.hosts, "host")),
    Moved: (loss) => successors(loss) || muted("none"),
  }));
}

/** @param {AbortSignal} life @param {string} id @returns {Content} */
export function lossPage(life, id) {
  const page = new Feed(life, (signal) => api.nodeLoss(signal, id, { after: place().query.after, limit: PAGE }));
  return { requery: () => page.refresh(), view: () => fed(page, (found) => [summaryCard(found.loss), hostsCard(found)]) };
}

/** @param {wire.NodeLoss} loss */
function summaryCard(loss) {
  return card(`The loss of ${loss.node}`, link(to("nodes"), "All nodes"), facts({
    Lost: [moment(loss.at), h("small.muted", {}, reasons[loss.reason] ?? loss.reason)],
    State: lossState(loss),
    Had: `${count(loss.hosts, "host")}, ${number(loss.awake)} of them awake`,
    Moved: successors(loss) || muted("none"),
  }));
}

/** @param {wire.LossPage} page */
function hostsCard({ loss, hosts, next }) {
  return card("The hosts that it had", muted("those that moved come first"),
    hosts.length === 0 ? empty("No more of them exist.") : table(hosts, (host) => host.name, {
      Host: (host) => (host.deleted ? host.name : hostLink(host.name)),
      App: (host) => appLink(host.app),
      Outcome: outcome,
      When: (host) => host.at && when(host.at),
      "Now on": (host) => (host.deleted ? muted("deleted") : host.node),
    }),
    pager(place().query.after && toLoss(loss), next && toLoss(loss, next)));
}

/** @param {wire.LostHost} host */
function outcome(host) {
  if (host.outcome === "waiting") return row(badge("waiting", "calm"), muted("moves when it is next needed"));
  return badge(`${host.outcome} to ${host.to}`, host.outcome === "moved" ? "busy" : "plain");
}

/** For a host's page: the nodes that were lost while they had the host, newest first. @param {wire.Host} host */
export const formerNodes = ({ lost = [] }) => lost.toReversed().join(", ");

/**
 * For a host's page: says that its node is lost, which the host's own state does not.
 * @param {wire.Host} host @param {wire.Member[]} nodes @param {wire.NodeLoss[]} losses
 */
export function lostNodeNotice(host, nodes, losses) {
  const node = nodes.find(({ name }) => name === host.node);
  const loss = node && presentLoss(losses, node);
  return loss && h("p.notice.warn", { key: "lost node" },
    `Its node, ${loss.node}, is lost. The host needs another worker in the region ${host.region}, or that node back. `, link(toLoss(loss), `All hosts of ${loss.node}`));
}
