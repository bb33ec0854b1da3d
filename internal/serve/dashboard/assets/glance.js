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

/** Hosts that are down on purpose get a share of their own. @param {{states: Record<string, number>, closed: number}} counts @param {string} [app] */
export const stateShares = ({ states, closed }, app) => [
  ...hostStates.map((state) => {
    const [apart, problem] = state === "down" ? [closed, "any"] : [0, undefined];
    return { label: state, value: (states[state] ?? 0) - apart, tone: toneOf(state), href: to("hosts", { app, state, problem }) };
  }),
  { label: "stopped or fenced", value: closed, tone: toneOf("closed"), href: to("hosts", { app, state: "closed" }) },
];
