// Which page each address shows, and to whom.

import { empty } from "./parts.js";
import { auditPage } from "./pages/audit.js";
import { heaviestPage } from "./pages/heaviest.js";
import { hostPage } from "./pages/host.js";
import { hostList } from "./pages/hosts.js";
import { nodesPage } from "./pages/nodes.js";
import { overview } from "./pages/overview.js";
import { queuePage } from "./pages/queue.js";
import { rolloutList } from "./pages/rollouts.js";
import { place } from "./route.js";
import { may } from "./session.js";
/** @import { Child } from "./dom.js" */
/** @import { Glance } from "./glance.js" */
/** @import { Icon } from "./icons.js" */
/** @import { Right } from "./session.js" */

/** @typedef {{view: (glance: Glance) => Child, requery?: () => void}} Content requery is called when the address's query has changed */
/** @typedef {Content & {title: string}} Page */

/** @type {{path: string, title: string, symbol: Icon, needs: Right, open: (life: AbortSignal) => Content}[]} */
export const sections = [
  { path: "", title: "Overview", symbol: "overview", needs: "see", open: () => ({ view: overview }) },
  { path: "hosts", title: "Hosts", symbol: "hosts", needs: "see", open: hostList },
  { path: "rollouts", title: "Rollouts", symbol: "rollouts", needs: "inspect", open: () => ({ view: rolloutList }) },
  { path: "queue", title: "Queue", symbol: "queue", needs: "inspect", open: queuePage },
  { path: "nodes", title: "Nodes", symbol: "nodes", needs: "survey", open: nodesPage },
  { path: "audit", title: "Audit", symbol: "audit", needs: "manage", open: auditPage },
];

/** Pages that are reached from a section. @type {Record<string, {under: string, title: string, needs: Right, open: (life: AbortSignal) => Content}>} */
export const subpages = {
  heaviest: { under: "hosts", title: "Heaviest hosts", needs: "meter", open: heaviestPage },
};

/** @param {AbortSignal} life ends when the user leaves the page @returns {Page} */
export function openPage(life) {
  const { section, name } = place();
  const found = sections.find(({ path }) => path === section) ?? (Object.hasOwn(subpages, section) && subpages[section]);
  if (!found) return { title: "Not found", view: () => empty("There is no such page.") };
  if (!may(found.needs)) return { title: found.title, view: () => empty("This token's role or account does not reach this page.") };
  return section === "hosts" && name ? { title: name, ...hostPage(life, name) } : { title: found.title, ...found.open(life) };
}
