// What can be done to a rollout or a beta. A retry and a rollback name the rollout that the page shows, so a page that is behind changes nothing.

import { button } from "../actions.js";
import { path, post } from "../api.js";
import { count, shortID } from "../format.js";
/** @import * as wire from "../wire.js" */

/** @param {"rollout" | "beta"} kind @param {{app: string, paused: boolean}} run */
export function pauseOrResume(kind, { app, paused }) {
  const verb = paused ? "Resume" : "Pause";
  const run = () => post(path`apps/${app}/${kind}/${verb.toLowerCase()}`).then(() => `The ${kind} of ${app} ${paused ? "goes on" : "is paused"}.`);
  return button({ verb, subject: `the ${kind} of ${app}`, needs: "ship", run });
}

/** @param {wire.App} app @param {wire.BookEntry} entry */
export function retryRollout({ name, rollout, hosts }, { build, attempt, retry_replaces }) {
  const run = async () => {
    /** @type {wire.Retried} */
    const { started } = await post(path`apps/${name}/rollout/retry`, { build, attempt, if_rollout: rollout?.id });
    return started ? `The rollout of ${name} has begun again.` : "Nothing was done: that attempt has been retried already.";
  };
  if (retry_replaces) {
    const warning = `This is older than build ${shortID(retry_replaces)}, which was deployed later. If it passes on a canary, it replaces that build ` +
      `on the app's ${count(hosts, "host")}, with the data as it is.`;
    return button({ verb: "Downgrade", subject: `${name} to build ${shortID(build)}`, needs: "ship", warning, run });
  }
  const warning = "The build leaves the failure book and is tried on a canary. If it passes there, it goes to every host of the app.";
  return button({ verb: "Retry", subject: `build ${shortID(build)} of ${name}`, needs: "ship", warning, run });
}

/** @param {wire.App} app @param {{host?: string, build?: string, attempt?: number}} failure */
export function retryOneHost({ rollout }, { host = "", build = "", attempt }) {
  // To wait would take as long as the build needs to settle.
  const run = () => post(path`hosts/${host}/retry?detach`, { build, attempt, if_rollout: rollout?.id }).then(() => `${host} tries the build again.`);
  return button({ verb: "Retry", subject: host, needs: "ship", warning: `This host alone tries build ${shortID(build)} again.`, run });
}

/** For a host that is bound to a build in its app's failure book. @param {wire.Host} host @param {wire.App | undefined} app */
export function retryHost({ name, held_by }, app) {
  const entry = app?.failure_book.findLast(({ build }) => build === held_by);
  return app && entry ? retryOneHost(app, { host: name, build: entry.build, attempt: entry.attempt }) : false;
}

/** @param {wire.App} app @param {wire.NextStep} step @param {"keep-data" | "with-data"} [data] */
export function rollBack({ name, rollout }, { text }, data) {
  const run = () => post(path`apps/${name}/rollout/rollback?detach`, { data, if_rollout: rollout?.id }).then(() => `The rollback of ${name} has begun.`);
  const subject = data ? `${name} ${data === "with-data" ? "with" : "and keep"} its data` : name;
  return button({ verb: "Roll back", subject, needs: data === "with-data" ? "manage" : "ship", warning: text, run });
}

/** @param {wire.App} app @param {wire.Hold} hold */
export function release({ name }, { host, released }) {
  const run = () => post(path`apps/${name}/rollout/release?detach`, { host }).then(() => `${host} is released.`);
  return !released && button({ verb: "Release", subject: host, needs: "ship", warning: "The app's latest build may then reach this host.", run });
}
