// The audit trail: who changed what.

import * as api from "../api.js";
import { fieldOf, h } from "../dom.js";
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
    const { host, app, actor, action, before } = place().query;
    return api.audit(signal, { host, app, actor, action, before, limit: PAGE });
  });
  return {
    requery: () => page.restart(),
    view: ({ apps }) => [
      filters(apps),
      card("Who changed what", place().query.host && muted("with the changes to this host's whole app"), fed(page, listing)),
    ],
  };
}

/** @param {wire.App[]} apps */
function filters(apps) {
  const { query } = place();
  const options = Object.fromEntries([["", "All apps"], ...apps.map(({ name }) => [name, name])]);
  /** A field is applied once it is whole, since the API refuses half a hostname. @param {string} name @param {string} placeholder */
  const field = (name, placeholder) => h("input.narrow", {
    key: name, type: "text", value: query[name] ?? "", placeholder, "aria-label": `Filter by ${name}`, maxlength: 253,
    autocapitalize: "off", spellcheck: "false", onchange: (event) => refine({ [name]: fieldOf(event).value.trim(), before: "" }),
  });
  return h("div.filters", { key: "filters", role: "search" },
    field("host", "Host"), field("actor", "Token's name or id"), field("action", "Action, such as env"),
    select("Filter by app", query.app, options, (app) => refine({ app, before: "" })),
    Object.keys(query).length > 0 && h("a.button", { href: to("audit") }, "Clear"));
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
      Actor: ({ actor, from, node }) => [link(to("audit", { ...query, actor, before: "" }), actor), h("small.muted", {}, from && `from ${from} `, `via ${node}`)],
      When: ({ time }) => [when(time), h("small.muted.whole", {}, moment(time))],
    }),
    pager(query.before && to("audit", { ...query, before: "" }), next ? to("audit", { ...query, before: next }) : undefined),
  ];
}
