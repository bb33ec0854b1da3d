// What can be done to a host, a rollout or an operation in its present state.

import { button } from "./actions.js";
import { path, post } from "./api.js";
import { shortID } from "./format.js";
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

/** For a host that is bound to a build in its app's failure book. @param {wire.Host} host @param {wire.App | undefined} app */
export function retryHost({ name, held_by }, app) {
  const entry = app?.failure_book.findLast((entry) => entry.build === held_by);
  if (!entry) return false;
  const { build, attempt } = entry;
  // To wait would take as long as the build needs to settle.
  const run = () => post(path`hosts/${name}/retry?detach`, { build, attempt }).then(() => `${name} tries the build again.`);
  return button({ verb: "Retry", subject: name, needs: "ship", warning: `This host alone tries build ${shortID(build)} again.`, run });
}

/** @param {wire.Operation} operation */
export function cancel({ id, action, host, state }) {
  const run = () => post(path`operations/${id}/cancel`).then(() => `Operation ${id} is cancelled.`);
  return state === "waiting" && button({ verb: "Cancel", subject: `operation ${id}`, needs: "manage", warning: `The ${action} of ${host} leaves the queue.`, run });
}
