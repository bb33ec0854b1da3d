// The place in the dashboard is the address's fragment, as in #/hosts?app=notes, which no server sees.

import { path, queryString } from "./api.js";
/** @import { Query } from "./api.js" */

export function place() {
  const [, section = "", name = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { section, name: decode(name), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string} section @param {Query} query */
export const to = (section, query = {}) => `#/${section}${queryString(query)}`;

/** @param {string} name */
export const toHost = (name) => path`#/hosts/${name}`;

/** Changes filters without a step in the history. @param {Query} change */
export function refine(change) {
  const { section, query } = place();
  location.replace(to(section, { ...query, ...change }));
}

/** The page that shows what a blocker's link names. @param {string} link a path of the API */
export function toResource(link) {
  const [, , kind, name = ""] = link.split("/").map(decode);
  if (kind === "hosts") return toHost(name);
  if (kind === "apps") return to("rollouts", { app: name });
  if (kind === "operations") return to("queue", { operation: name });
  return kind === "maintenance" ? to("queue", { show: "policy" }) : to("nodes");
}
