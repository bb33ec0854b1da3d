// The list of hosts. The node searches, filters and pages, so the browser keeps one page whatever the cluster's size.

import * as api from "../api.js";
import { fieldOf, h } from "../dom.js";
import { Feed } from "../feed.js";
import { count, number } from "../format.js";
import { hostStates } from "../glance.js";
import { appLink, badge, build, card, empty, fed, hostLink, muted, pager, row, select, table } from "../parts.js";
import { meaningOf } from "../problems.js";
import { place, refine, to } from "../route.js";
import { wakeOrSleep } from "../verbs.js";
/** @import { Glance } from "../glance.js" */
/** @import { Content } from "../pages.js" */
/** @import * as wire from "../wire.js" */

const PAGE = 50;
/** A pause in typing, in milliseconds. */
const TYPING = 120;

/** @param {AbortSignal} life @returns {Content} */
export function hostList(life) {
  const page = new Feed(life, (signal) => {
    const { search, app, node, state, problem, after } = place().query;
    return api.hosts(signal, { search, app, node, state, problem, after, limit: PAGE });
  });
  return {
    requery: () => page.refreshIn(TYPING),
    view: (glance) => [filters(glance), card("By name", muted(`${count(glance.summary.hosts, "host")} in all`), fed(page, listing))],
  };
}

/** @param {Glance} glance */
function filters({ summary, nodes }) {
  const { query } = place();
  /** @param {string} name @param {string} all @param {string[][]} options */
  const filter = (name, all, options) =>
    select(`Filter by ${name}`, query[name], Object.fromEntries([["", all], ...options]), (value) => refine({ [name]: value, after: "" }));
  return h("div.filters", { key: "filters", role: "search" },
    h("input", {
      type: "search", value: query.search ?? "", placeholder: "Search names and aliases", "aria-label": "Search hosts", "aria-keyshortcuts": "/",
      maxlength: 253, autocapitalize: "off", spellcheck: "false", oninput: (event) => refine({ search: fieldOf(event).value, after: "" }),
    }),
    filter("app", "All apps", summary.apps.map(({ name }) => [name, name])),
    filter("state", "All states", hostStates.map((state) => [state, `${state} (${number(summary.states[state] ?? 0)})`])),
    filter("problem", "All hosts", [["any", "With a problem"], ...summary.problems.map(({ problem, hosts }) => [problem, `${problem} (${number(hosts)})`])]),
    (nodes.length > 1 || query.node) && filter("node", "All nodes", nodes.map(({ name }) => [name, name])));
}

/** A host that was stopped on purpose is down, but no cause for alarm. @param {wire.Host} host */
export function hostState({ state, reason, problem }) {
  const note = problem ?? reason;
  return row(state === "down" && !problem ? badge(state, "plain") : badge(state),
    note && note !== state && h("span.reason", { class: problem && meaningOf(problem).tone }, note));
}

/** @param {wire.HostPage} page */
function listing({ hosts, next }) {
  const { query } = place();
  return [
    hosts.length === 0 ? empty("No host matches.") : table(hosts, (host) => host.name, {
      Host: (host) => [hostLink(host.name), host.aliases.length > 0 && h("small.muted", {}, host.aliases.join(", "))],
      State: hostState,
      App: (host) => appLink(host.app),
      Node: (host) => host.node,
      Build: (host) => build(host.build),
      Actions: wakeOrSleep,
    }),
    pager(query.after && to("hosts", { ...query, after: "" }), next && to("hosts", { ...query, after: next })),
  ];
}
