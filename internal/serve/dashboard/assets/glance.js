// What every page knows of the cluster. A part that the token may not read is left empty.

import * as api from "./api.js";
import { setClock } from "./format.js";
import { to } from "./route.js";
import { may } from "./session.js";
import { toneOf } from "./tones.js";

/** @typedef {Awaited<ReturnType<typeof loadGlance>>} Glance */

/** @param {AbortSignal} signal */
export async function loadGlance(signal) {
  const [summary, { apps }, { operations }, { nodes, warnings, losses, no_quorum }, { regions }] = await Promise.all([
    api.summary(signal),
    may("inspect") ? api.apps(signal) : { apps: [] },
    may("inspect") ? api.operations(signal) : { operations: [] },
    may("survey") ? api.nodes(signal) : { nodes: [], warnings: [], losses: [], no_quorum: undefined },
    may("survey") ? api.regions(signal) : { regions: [] },
  ]);
  setClock(summary.time);
  return { summary, apps, operations, nodes, warnings, losses, no_quorum, regions };
}

/** The states that hosts are counted and listed by. */
export const hostStates = ["down", "unreachable", "awake", "frozen", "hibernated", "waking", "restoring", "working", "stopping", "creating", "deleting", "asleep"];

/** @param {Record<string, number>} counts @param {string} [app] */
export const stateShares = (counts, app) =>
  hostStates.map((state) => ({ label: state, value: counts[state] ?? 0, tone: toneOf(state), href: to("hosts", { app, state }) }));
