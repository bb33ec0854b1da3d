// What can be done to a host, a rollout or an operation in its present state.

import { button } from "./actions.js";
import { path, post } from "./api.js";
/** @import { Action } from "./actions.js" */
/** @import * as wire from "./wire.js" */

/** @param {wire.Host} host @param {string} verb @param {Action["needs"]} needs @param {string} [warning] */
function hostButton({ name }, verb, needs, warning) {
  const run = async () => {
    /** @type {wire.Host} */
    const after = await post(path`hosts/${name}/${verb.toLowerCase()}`);
    return `${name} is ${after.state}.`;
  };
  return button({ verb, subject: name, needs, warning, run });
}

/** @param {wire.Host} host */
export function wakeOrSleep(host) {
  if (host.actions.includes("start")) return hostButton(host, "Start", "manage");
  if (host.actions.includes("sleep")) return hostButton(host, "Sleep", "manage");
  return host.actions.includes("wake") && hostButton(host, "Wake", "wake");
}

/** @param {wire.Host} host */
export const restart = (host) =>
  host.actions.includes("restart") && hostButton(host, "Restart", "manage", "Its processes stop and start again. Requests wait meanwhile.");

/** @param {wire.Host} host */
export const hibernate = (host) => host.actions.includes("hibernate") && hostButton(host, "Hibernate", "manage");

/** @param {wire.Operation} operation */
export function cancel({ id, action, host, state }) {
  const run = () => post(path`operations/${id}/cancel`).then(() => `Operation ${id} is cancelled.`);
  return state === "waiting" && button({ verb: "Cancel", subject: `operation ${id}`, needs: "manage", warning: `The ${action} of ${host} leaves the queue.`, run });
}
