// The operations queue. Each blocker links to what it waits for.

import * as api from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { count, number } from "../format.js";
import { badge, card, empty, facts, fed, hostLink, link, muted, row, table, when } from "../parts.js";
import { isStuck } from "../problems.js";
import { place, toResource } from "../route.js";
import { cancel } from "../verbs.js";
/** @import { Content } from "../pages.js" */
/** @import * as wire from "../wire.js" */

const ROWS = 200;

/** @param {AbortSignal} life @returns {Content} */
export function queuePage(life) {
  const all = new Feed(life, (signal) => api.operations(signal, { all: "true" }));
  const policy = new Feed(life, api.maintenance, 15_000);
  const policyCard = () => card("Maintenance policy", null, fed(policy, policyFacts));
  return {
    requery: () => window.scrollTo(0, 0),
    view: () => {
      const cards = [fed(all, ({ operations }) => operationCards(operations)), policyCard()];
      return place().query.show === "policy" ? cards.reverse() : cards;
    },
  };
}

/** @param {wire.Operation[]} operations */
function operationCards(operations) {
  const { operation: id } = place().query;
  const chosen = operations.filter((operation) => operation.id === id);
  const live = operations.filter((operation) => !operation.ended_at).sort((a, b) => Number(isStuck(b)) - Number(isStuck(a)));
  const ended = operations.filter((operation) => operation.ended_at).reverse().slice(0, 20);
  return [
    id && card(`Operation ${id}`, null, chosen.length ? operationTable(chosen) : empty("It has ended, and is forgotten.")),
    card("Waiting and running", muted(live.length > ROWS ? `the first ${ROWS} of ${number(live.length)}` : count(live.length, "operation")),
      live.length ? operationTable(live.slice(0, ROWS)) : empty("The queue is empty.")),
    ended.length > 0 && card("Ended lately", null, operationTable(ended)),
  ];
}

/** @param {wire.Operation[]} operations */
export function operationTable(operations) {
  return table(operations, (operation) => operation.id, {
    Operation: ({ id, action, sources, cause }) => [
      h("span.whole", {}, h("b", {}, action), muted(` #${id}`)),
      h("small.muted", {}, sources.join(", "), cause && ` (${cause})`),
    ],
    Host: (operation) => hostLink(operation.host),
    State: (operation) => (isStuck(operation) ? badge("needs an operator", "warn") : badge(operation.state)),
    Why: ({ blocker, reason, message }) => (blocker ? [link(toResource(blocker.link), blocker.label), h("small.muted", {}, blocker.message)] : (message ?? reason)),
    Since: (operation) => when(operation.ended_at ?? operation.created_at),
    Actions: cancel,
  });
}

/** @param {wire.Maintenance} policy */
function policyFacts(policy) {
  const change = policy.open ? policy.closes : policy.opens;
  return facts({
    Maintenance: policy.enabled ? badge("on", "good") : badge("off"),
    Windows: policy.windows.length ? `${policy.windows.join("; ")} (${policy.timezone})` : "any time",
    "The window": change && row(policy.open ? "closes" : "opens", when(change)),
    "Health restarts": policy.health,
    "Drift restarts": policy.drift,
    "Jobs at once": number(policy.concurrency),
    "Restart budget": `${policy.restart_budget} in ${policy.budget_period}`,
  });
}
