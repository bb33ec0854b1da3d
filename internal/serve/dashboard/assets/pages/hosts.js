// The list of hosts. The node searches, filters and pages, so the browser keeps one page whatever the cluster's size.

import * as api from "../api.js";
import { fieldOf, h } from "../dom.js";
import { Feed } from "../feed.js";
import { count, number } from "../format.js";
import { hostStates } from "../glance.js";
import { appLink, badge, build, card, empty, fed, hostLink, link, muted, pager, row, select, table } from "../parts.js";
import { meaningOf } from "../problems.js";
import { place, refine, to } from "../route.js";
import { may } from "../session.js";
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
    const { search, app, node, state, problem, label, after } = place().query;
    return api.hosts(signal, { search, app, node, state, problem, label, after, limit: PAGE });
  });
  return {
    requery: () => page.refreshIn(TYPING),
    view: (glance) => [filters(glance), card("By name", totals(glance.summary), fed(page, listing))],
  };
}

/** @param {wire.Summary} summary */
function totals({ hosts }) {
  const { app, label } = place().query;
  return row(muted(`${count(hosts, "host")} in all`), may("meter") && link(to("heaviest", { app, label }), "Heaviest hosts"));
}

/** @param {Glance} glance */
function filters({ summary, nodes }) {
  const { query } = place();
  /** @param {string} name @param {string} all @param {string[][]} options */
  const filter = (name, all, options) =>
    select(`Filter by ${name}`, query[name], Object.fromEntries([["", all], ...options]), (value) => refine({ [name]: value, after: "" }));
  return h("div.filters", { key: "filters", role: "search" },
    h("input", {
      type: "search", value: query.search ?? "", placeholder: "Search by name, alias or URL", "aria-label": "Search hosts", "aria-keyshortcuts": "/",
      maxlength: 1000, autocapitalize: "off", spellcheck: "false", oninput: (event) => refine({ search: fieldOf(event).value, after: "" }),
    }),
    filter("app", "All apps", summary.apps.map(({ name }) => [name, name])),
    filter("state", "All states", hostStates.map((state) => [state, `${state} (${number(summary.states[state] ?? 0)})`])),
    filter("problem", "All hosts", [["any", "With a problem"], ...summary.problems.map(({ problem, hosts }) => [problem, `${problem} (${number(hosts)})`])]),
    (nodes.length > 1 || query.node) && filter("node", "All nodes", nodes.map(({ name }) => [name, name])),
    labelFilter());
}

/** A label is applied once it is whole, since the API refuses some of its beginnings. */
export const labelFilter = () => h("input.narrow", {
  key: "label", type: "text", value: place().query.label ?? "", placeholder: "Label: key=value", "aria-label": "Filter by label",
  autocapitalize: "off", spellcheck: "false", onchange: (event) => refine({ label: fieldOf(event).value.trim(), after: "" }),
});

/** Each label leads to the hosts that have it. @param {Record<string, string>} labels */
export function labelLinks(labels) {
  const texts = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return texts.length > 0 && h("span.labels", {}, texts.map((label) => h("a", { key: label, href: to("hosts", { label }) }, label)));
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
      Node: (host) => [host.node, host.standby && h("small.muted", {}, `standby on ${host.standby}`)],
      Build: (host) => build(host.build),
      Labels: (host) => labelLinks(host.labels),
      Actions: wakeOrSleep,
    }),
    pager(query.after && to("hosts", { ...query, after: "" }), next && to("hosts", { ...query, after: next })),
  ];
}
