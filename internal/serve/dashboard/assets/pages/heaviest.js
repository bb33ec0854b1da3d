// The hosts that have used the most. The node ranks them, so the browser gets a few rows whatever the cluster's size.

import * as api from "../api.js";
import { meter } from "../charts.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { clock } from "../format.js";
import { appLink, card, empty, fed, hostLink, muted, select, table } from "../parts.js";
import { place, refine } from "../route.js";
import { labelFilter, labelLinks } from "./hosts.js";
import { figures, incomplete, periods, startOf, valueOf } from "./usage.js";
/** @import { Content } from "../pages.js" */
/** @import * as wire from "../wire.js" */

const TOP = 20;
const DEFAULT_FIGURE = "cpu_seconds";

const rankedBy = () => place().query.by ?? DEFAULT_FIGURE;

/** @param {AbortSignal} life @returns {Content} */
export function heaviestPage(life) {
  const report = new Feed(life, (signal) => {
    const { period, app, label } = place().query;
    return api.usage(signal, { by: rankedBy(), top: TOP, from: startOf(period), app, label });
  }, 300_000, { costly: true });
  return {
    requery: () => report.restart(),
    view: ({ summary }) => [filters(summary), card(`The top ${TOP}`, report.data && muted(`as of ${clock(report.at)}`), fed(report, listing))],
  };
}

/** @param {wire.Summary} summary */
function filters({ apps }) {
  const { query } = place();
  return h("div.filters", { key: "filters", role: "search" },
    select("Rank by", rankedBy(), Object.fromEntries(figures.map(({ name, title }) => [name, title])), (by) => refine({ by })),
    select("Period of usage", query.period, periods, (period) => refine({ period })),
    select("Filter by app", query.app, Object.fromEntries([["", "All apps"], ...apps.map(({ name }) => [name, name])]), (app) => refine({ app })),
    labelFilter());
}

/** @param {wire.UsageReport} report */
function listing(report) {
  const [first] = report.hosts;
  const figure = figures.find(({ name }) => name === rankedBy());
  return [
    incomplete(report.incomplete),
    !first || !figure ? empty("No host has used any of this.") : table(report.hosts, (host) => host.incarnation, {
      Host: (host) => (host.deleted_at ? [host.name, muted(" (deleted)")] : hostLink(host.name)),
      [figure.title]: (host) => meter(valueOf(figure, host), valueOf(figure, first), "busy", figure.format(valueOf(figure, host))),
      App: (host) => appLink(host.app),
      Labels: (host) => labelLinks(host.labels),
    }),
  ];
}
