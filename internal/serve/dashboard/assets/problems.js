// Decides what an operator should look at, the worst first.

import { count, shortID } from "./format.js";
import { lossInWords, presentLoss, toLoss } from "./pages/losses.js";
import { to } from "./route.js";
/** @import { Glance } from "./glance.js" */
/** @import * as wire from "./wire.js" */

/** @typedef {{tone: "bad" | "warn", title: string, detail: string, href?: string, hosts?: string[], more?: number}} Problem */

/** What a host's problem means. Any other is the reason of a failed wake. @type {Record<string, [Problem["tone"], string, string]>} */
const meanings = {
  unreachable: ["bad", "unreachable", "The node does not answer. Requests wait for it, or for another to take over."],
  unhealthy: ["bad", "unhealthy", "The app runs, but no longer passes its probe."],
  crashing: ["bad", "crashing", "The app passes its probe, and then dies again and again. It is started anew each time, and its requests in flight fail."],
  "not-saved": ["bad", "not being saved", "Some data is not in the store, or is damaged there."],
  "out-of-memory": ["bad", "killed for using too much memory", "The app went over its [limits] memory, or caused the node to go over --max-memory."],
  "disk-full": ["bad", "stopped for lack of disk", "The host went over its [limits] disk, filled the node's disk, or does not fit on it."],
  "process-limit": ["warn", "at the limit on processes", "The app has reached its [limits] processes, at which new processes and threads are refused."],
  "cpu-limit": ["warn", "slowed by the limit on CPU", "The app has wanted more than its [limits] cpu for much of the time."],
  "waiting-for-room": ["warn", "waiting for room", "The node is full, and none of its hosts is idle."],
  held: ["warn", "held to a failed build", "That build has migrated the data. Roll back, retry, or deploy another."],
  "config-error": ["warn", "on earlier variables", "The newest variables did not pass."],
  "rollout-halted": ["warn", "where a rollout failed", "The rollout reaches no further host. Retry, roll back, or deploy another build."],
  "build-failed": ["warn", "left behind by a rollout", "The build failed there, and the host keeps its earlier one. Mend the cause, and retry the host."],
  "held-down": ["bad", "down: held-down", "A failed build has migrated the data. Roll back, retry, or deploy another."],
  "restart-budget": ["bad", "down: restart-budget", "The watchdog has used up its restarts. Start the host once the cause is gone."],
  "stop-unproven": ["bad", "down: stop-unproven", "The processes are not proven gone, so no others may start."],
  "store-unavailable": ["bad", "down: store-unavailable", "The wake needs the store, which does not answer."],
  "data-damaged": ["bad", "down: data-damaged", "The store lacks part of the data. Restore an earlier point."],
  "no-build": ["warn", "without a build", "No deploy of the app has succeeded."],
};

/** @param {string} problem */
export function meaningOf(problem) {
  const [tone, words, detail] = meanings[problem] ?? ["bad", `down: ${problem}`, "The last wake or run failed. The next request tries again."];
  return { tone, words, detail };
}

/** @param {Glance} glance @returns {Problem[]} */
export function problemsOf({ summary, apps, operations, nodes, warnings, losses, no_quorum, regions }) {
  /** @type {Problem[]} */
  const shape = summary.quorum
    ? warnings.map((text) => ({ tone: "warn", title: "The quorum is at risk", detail: `${text.charAt(0).toUpperCase()}${text.slice(1)}.`, href: to("nodes") }))
    : [{ tone: "bad", title: "There is no quorum", detail: `Hosts still serve and wake, but nothing changes or fails over. ${no_quorum?.advice ?? ""}` }];
  const groups = summary.problems.filter((group) => group.hosts > 0 && !toldByApps(group, apps));
  const ofNodes = nodes.flatMap((node) => ofNode(node, presentLoss(losses, node)));
  return [...shape, ...ofNodes, ...groups.map(ofHosts), ...apps.flatMap(ofApp), ...regions.flatMap(ofRegion), ...ofQueue(operations)]
    .sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}

/** A failed rollout has a row of its own, with its host, for a token that may read apps. @param {wire.Problem} group @param {wire.App[]} apps */
const toldByApps = (group, apps) => group.apps?.every((name) => apps.some((app) => app.name === name && app.rollout?.state === "failed"));

/** @param {wire.Member} node @param {wire.NodeLoss | undefined} loss @returns {Problem[]} */
function ofNode({ name, state, reason, hosts, store_down, full, answers }, loss) {
  const [href, holds] = loss ? [toLoss(loss), lossInWords(loss)] : [to("nodes"), `It holds ${count(hosts, "host")}.`];
  if (answers && state !== "up") return [];
  if (state === "unreachable") return [{ tone: "bad", title: `Node ${name} does not answer`, detail: holds, href }];
  if (state === "silent") return [{ tone: "bad", title: `Node ${name} is silent`, detail: `It has stopped renewing its lease. ${holds}`, href }];
  if (state === "fencing" || state === "fenced") {
    return [{ tone: "bad", title: `Node ${name} is ${state === "fenced" ? "" : "being "}fenced: ${reason}`, detail: `${holds} Start it again, or remove it.`, href }];
  }
  if (state === "stopped") return [{ tone: "warn", title: `Node ${name} is stopped`, detail: `It was shut down. ${holds}`, href }];
  if (store_down) return [{ tone: "bad", title: `Node ${name} cannot reach its store`, detail: `Writes are not being saved. ${holds}`, href }];
  return full ? [{ tone: "warn", title: `Node ${name} is full`, detail: "Further wakes wait until a host there is idle.", href }] : [];
}

/** @param {wire.Problem} group @returns {Problem} */
function ofHosts({ problem, hosts, examples }) {
  const { tone, words, detail } = meaningOf(problem);
  const title = `${count(hosts, "host")} ${hosts === 1 ? "is" : "are"} ${words}`;
  return { tone, title, detail, href: to("hosts", { problem }), hosts: examples, more: hosts - examples.length };
}

/** @param {wire.App} app */
function ofApp({ name, rollout, beta }) {
  /** @type {Problem[]} */
  const found = [];
  const href = to("rollouts", { app: name });
  for (const [kind, run] of Object.entries({ rollout, beta })) {
    const build = `Build ${shortID(run?.build ?? "")}`;
    if (run?.state === "failed") {
      found.push({ tone: "warn", title: `The ${kind} of ${name} failed: ${run.reason}`, detail: `${build} reaches no further host.`, href, hosts: run.host ? [run.host] : [] });
    } else if (run?.paused) {
      found.push({ tone: "warn", title: `The ${kind} of ${name} is paused`, detail: `${build} reaches no further host until it is resumed.`, href });
    }
  }
  return found;
}

/** @param {wire.Region} region @returns {Problem[]} */
const ofRegion = ({ name, migration }) =>
  migration?.state === "failed" ? [{ tone: "warn", title: `Region ${name} could not change its store`, detail: migration.message ?? "", href: to("nodes") }] : [];

/** @param {wire.Operation} operation */
export const isStuck = (operation) => operation.blocker?.clears === false;

/** @param {wire.Operation[]} operations @returns {Problem[]} */
function ofQueue(operations) {
  const stuck = operations.filter(isStuck);
  const title = `${count(stuck.length, "operation")} ${stuck.length === 1 ? "waits" : "wait"} for an operator`;
  return stuck.length ? [{ tone: "warn", title, detail: `The oldest waits because ${stuck[0]?.blocker?.message}`, href: to("queue") }] : [];
}
