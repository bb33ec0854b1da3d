// A host's log, as it is written.

import * as api from "../api.js";
import { h } from "../dom.js";
import { clock } from "../format.js";
import { card, empty, toggle } from "../parts.js";
import { redraw } from "../screen.js";
/** @import { Spec } from "../dom.js" */
/** @import { LogLine } from "../wire.js" */

const KEPT_LINES = 500;
const RETRY_AFTER = 2000;

/** Returns the card's view. @param {AbortSignal} life @param {string} name @param {() => void} onNote hears of each batch with a line of Torpor's own */
export function followLog(life, name, onNote) {
  /** @type {Spec[]} */
  let lines = [];
  /** What is shown while the user does not follow. @type {Spec[] | undefined} */
  let held;
  let [serial, trouble] = [0, ""];

  /** @param {LogLine} line */
  const lineOf = ({ time, source, text }) =>
    h("div.line", { key: ++serial, class: source === "torpor" && "own" }, h("time", { datetime: time }, clock(time)), h("span", {}, source), h("samp", {}, text));

  /** A browser has few connections to one server, so a hidden tab gives its stream up. */
  async function readWhileVisible() {
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    const signal = AbortSignal.any([life, hidden.signal]);
    /** @type {Spec[]} */
    let read = [];
    try {
      for await (const batch of api.log(signal, name, KEPT_LINES)) {
        lines = read = [...read, ...batch.slice(-KEPT_LINES).map(lineOf)].slice(-KEPT_LINES);
        trouble = "";
        if (batch.some((line) => line.source === "torpor")) onNote();
        redraw();
      }
      trouble = "The node ended the stream.";
    } catch (error) {
      if (!signal.aborted) trouble = api.failureOf(error).message;
    }
    hidden.abort();
    redraw();
  }

  (async () => {
    while (!life.aborted) {
      if (!document.hidden) await readWhileVisible();
      await new Promise((resume) => setTimeout(resume, RETRY_AFTER));
    }
  })();

  /** @param {boolean} on */
  function follow(on) {
    held = on ? undefined : lines;
    redraw();
  }

  return () => card("Log", toggle("Follow", !held, follow),
    trouble && h("p.notice.warn", { key: "trouble" }, `New lines are not arriving. ${trouble}`),
    lines.length === 0 ? !trouble && empty("The log is empty.") : h("div.log", { tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Log" }, h("div", {}, held ?? lines)));
}
