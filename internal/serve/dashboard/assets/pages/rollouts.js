// Each app's rollout, holds, beta and failure book. An app that is shown alone also has its builds.

import { legend, stack } from "../charts.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, card, empty, facts, hostLink, link, muted, output, row, table, when } from "../parts.js";
import { place, to } from "../route.js";
import { adviceSection } from "./advice.js";
import { buildTable, labelled } from "./builds.js";
import { pauseOrResume, release, retryRollout } from "./steering.js";
/** @import { Share } from "../charts.js" */
/** @import { Glance } from "../glance.js" */
/** @import * as wire from "../wire.js" */

/** @param {wire.Rollout | undefined} rollout */
const isLive = (rollout) => ["trying", "swapping", "rolling-back"].includes(rollout?.state ?? "");

/** Those that have failed, are paused or under way come first, and then the newest. @param {wire.App[]} apps */
export function byUrgency(apps) {
  const urgent = (/** @type {wire.App} */ { rollout, advice }) => Number(advice !== undefined || rollout?.state === "failed" || rollout?.paused || isLive(rollout));
  const began = (/** @type {wire.App} */ app) => Date.parse(app.rollout?.started_at ?? app.created_at);
  return apps.toSorted((a, b) => urgent(b) - urgent(a) || began(b) - began(a));
}

/** @param {{state: string, paused: boolean}} run */
export const stateBadge = ({ state, paused }) => row(badge(state), paused && badge("paused"));

/** @param {Glance} glance */
export function rolloutList({ apps, summary }) {
  const { app: only } = place().query;
  const shown = byUrgency(apps).filter((app) => !only || app.name === only);
  return [
    only && h("p", {}, link(to("rollouts"), "Show every app")),
    shown.length === 0 && empty(only ? "There is no such app." : "Nothing has been deployed."),
    shown.map((app) => app.rollout
      ? appCard(app, app.rollout, summary.apps.find(({ name }) => name === app.name)?.builds ?? {}, Boolean(only))
      : card(app.name, null, empty("It has not been deployed yet."))),
  ];
}

/** @param {wire.App} app @param {wire.Rollout} rollout @param {Record<string, number>} builds @param {boolean} alone */
function appCard(app, rollout, builds, alone) {
  const pausable = rollout.paused || ["trying", "swapping", "done"].includes(rollout.state);
  const shares = progress(app, rollout, builds);
  return card(app.name, row(stateBadge(rollout), pausable && pauseOrResume("rollout", rollout)),
    h("div.body", {}, stack(shares), legend(shares)),
    facts({
      Build: labelled(app, rollout.build),
      "The app's build": app.build !== rollout.build && labelled(app, app.build),
      "Rolls back to": app.rolls_back_to && app.rolls_back_to === app.rolls_back_from ? "the earlier variables" : labelled(app, app.rolls_back_to),
      Began: when(rollout.started_at),
      Canary: rollout.canary && hostLink(rollout.canary),
      Hosts: link(to("hosts", { app: app.name }), count(app.hosts, "host")),
      Builds: !alone && link(to("rollouts", { app: app.name }), count(app.builds.length, "build")),
    }),
    rollout.warnings?.map((text) => h("p.notice.warn", {}, text)),
    failure(rollout),
    app.advice && adviceSection(app, app.advice),
    app.holds && holdSection(app, app.holds),
    app.beta && !["promoted", "cancelled"].includes(app.beta.state) && betaSection(app, app.beta),
    app.failure_book.length > 0 && h("section", { key: "book" }, h("h3", {}, "Failure book"), bookTable(app)),
    alone && h("section", { key: "builds" }, h("h3", {}, "Builds"), buildTable(app, builds)));
}

/** @param {wire.App} app @param {wire.Rollout} rollout @param {Record<string, number>} builds @returns {Share[]} */
function progress({ hosts, advice }, { build, config, state, swapped, running, settling, queued }, builds) {
  const busy = running + settling + queued;
  // New variables come with the same build, so then only the rollout's own count tells who has them.
  const byCount = config && state !== "done";
  const passed = Math.min(byCount ? swapped : (builds[build] ?? 0), hosts - busy);
  const neverRun = hosts - Object.values(builds).reduce((sum, n) => sum + n, 0);
  // The summary counts a held host by the build that last passed there, which it no longer runs.
  const held = Math.min(advice?.affected.find(({ effect }) => effect === "held")?.hosts ?? 0, hosts - passed - busy);
  const rest = hosts - passed - busy - held;
  return [
    { label: byCount ? "passed" : "on this build", value: passed, tone: "good" },
    { label: "swapping or settling", value: running + settling, tone: "busy", href: to("queue") },
    { label: "queued", value: queued, tone: "warn", href: to("queue") },
    { label: "held to a failed build", value: held, tone: "bad" },
    { label: byCount ? "yet to pass" : "on another build", value: rest - Math.min(neverRun, rest), tone: "calm" },
    { label: "never woken", value: Math.min(neverRun, rest), tone: "plain" },
  ];
}

/** @param {{state: string, host?: string, reason?: string, message?: string}} run */
const failure = ({ state, host, reason, message }) =>
  state === "failed" && h("div.notice.bad", {}, h("p", {}, "Failed", host && [" on ", hostLink(host)], `: ${reason}`), output(message));

/** @param {wire.App} app @param {wire.Hold[]} holds */
function holdSection(app, holds) {
  const more = (app.hold_count ?? 0) - holds.length;
  return h("section", { key: "holds" },
    h("h3.toolbar", {}, "Held back", more > 0 && muted(`and ${more} more`)),
    table(holds, (hold) => hold.host, {
      Host: (hold) => hostLink(hold.host),
      Hold: ({ manual }) => (manual ? "each rollout needs a release" : "until it is released"),
      Swap: ({ released, waiting }) => (released ? badge("released", "good") : waiting && badge("waits for a release", "warn")),
      Build: (hold) => labelled(app, hold.build),
      Actions: (hold) => release(app, hold),
    }));
}

/** @param {wire.App} app @param {wire.Beta} beta */
function betaSection(app, beta) {
  return h("section", { key: "beta" },
    h("h3.toolbar", {}, "Beta", row(stateBadge(beta), beta.state === "running" && pauseOrResume("beta", beta))),
    facts({
      Build: labelled(app, beta.build),
      Began: when(beta.started_at),
      "Soak ends": beta.plan.soak_ends && when(beta.plan.soak_ends),
      Test: beta.plan.test && h("code", {}, beta.plan.test),
    }),
    failure(beta),
    beta.state === "failed" && h("p.notice.warn", {}, "These hosts alone are affected. Deploy a newer build, or take them back with ", h("code", {}, `torpor beta cancel ${app.name}`), "."),
    table(beta.hosts, (host) => host.name, { Host: (host) => hostLink(host.name), Stage: (host) => row(badge(host.state), host.held && muted("held")) }));
}

/** @param {wire.App} app */
function bookTable(app) {
  return table(app.failure_book.toReversed(), (entry) => `${entry.build} ${entry.config} ${entry.host}`, {
    Build: (entry) => labelled(app, entry.build),
    Reason: (entry) => row(badge(entry.reason, "bad"), entry.held_down && muted("the host is held down"),
      entry.variables && muted(`the variables are to blame: ${entry.variables.join(", ")}`)),
    Host: (entry) => [hostLink(entry.host), !entry.promoted_at && muted(" as canary")],
    Attempt: (entry) => entry.attempt,
    Failed: (entry) => when(entry.failed_at),
    Actions: (entry) => retryRollout(app, entry),
  });
}
