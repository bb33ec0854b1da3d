// The audit trail: who changed what.

import * as api from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { moment, shortID } from "../format.js";
import { appLink, badge, card, empty, fed, hostLink, link, muted, pager, row, select, table, when } from "../parts.js";
import { place, refine, to } from "../route.js";
import { toneOf } from "../tones.js";
/** @import { Content } from "../pages.js" */
/** @import * as wire from "../wire.js" */

const PAGE = 50;

/** @param {AbortSignal} life @returns {Content} */
export function auditPage(life) {
  const page = new Feed(life, (signal) => {
    const { host, app, actor, before } = place().query;
    return api.audit(signal, { host, app, actor, before, limit: PAGE });
  });
  return { requery: () => page.refresh(), view: ({ apps }) => card("Who changed what", filters(apps), fed(page, listing)) };
}

/** @param {wire.App[]} apps */
function filters(apps) {
  const { query } = place();
  const options = Object.fromEntries([["", "All apps"], ...apps.map(({ name }) => [name, name])]);
  const chosen = (/** @type {string} */ name) =>
    query[name] && h("a.button", { key: name, href: to("audit", { ...query, [name]: "", before: "" }), title: `Stop filtering by ${name}` }, `${query[name]} ×`);
  return row(chosen("host"), chosen("actor"), select("Filter by app", query.app, options, (app) => refine({ app, before: "" })));
}

/** Cuts builds' ids to the length that they have elsewhere. @param {string} text */
const shortIDs = (text) => text.replace(/\b[0-9a-f]{32,}\b/g, shortID);

/** @param {wire.AuditPage} page */
function listing({ entries, next }) {
  const { query } = place();
  return [
    entries.length === 0 ? empty("No entry matches.") : table(entries, (entry) => entry.id, {
      Action: ({ action, detail }) => [h("b", {}, action), detail && h("small.muted", { title: detail }, shortIDs(detail))],
      Subject: ({ host, app, target, account }) => row(host ? hostLink(host) : app && appLink(app), target ? shortIDs(target) : !app && account && muted(account)),
      Result: ({ result }) => badge(result, ["ok", "unfinished"].includes(result) ? toneOf(result) : "bad"),
      Actor: ({ actor, from, node }) => [link(to("audit", { actor }), actor), h("small.muted", {}, from && `from ${from} `, `via ${node}`)],
      When: ({ time }) => [when(time), h("small.muted.whole", {}, moment(time))],
    }),
    pager(query.before && to("audit", { ...query, before: "" }), next ? to("audit", { ...query, before: next }) : undefined),
  ];
}
