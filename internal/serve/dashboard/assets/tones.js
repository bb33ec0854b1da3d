// The colour of each state that the API names. A word always goes with it.

/** @typedef {"good" | "busy" | "calm" | "cold" | "warn" | "bad" | "plain"} Tone */

/** @type {[Tone, string][]} */
const words = [
  ["good", "awake up done ok passed promoted ready-to-promote serving wake thaw"],
  ["busy", "creating restoring waking working stopping deleting joining draining leaving trying swapping running awaiting-health rolling-back swap"],
  ["calm", "asleep stored stop"],
  ["cold", "frozen hibernated hibernate"],
  ["warn", "unreachable paused stopped drained rolled-back unfinished interrupted"],
  ["bad", "down silent fencing fenced failed failure"],
];

const tones = new Map(words.flatMap(([tone, list]) => list.split(" ").map((word) => [word, tone])));

/** @param {string} word @returns {Tone} */
export const toneOf = (word) => tones.get(word) ?? "plain";
