// Who a failed rollout affects, and what to do. The server decides both.

import { h } from "../dom.js";
import { count } from "../format.js";
import { hostLink, muted } from "../parts.js";
import { toHost } from "../route.js";
import { retryOneHost, retryRollout, rollBack } from "./steering.js";
/** @import { Tone } from "../tones.js" */
/** @import * as wire from "../wire.js" */

/** @type {Record<string, Tone>} */
const tones = { "no-build": "bad", held: "bad", stranded: "warn", "went-back": "warn", passed: "good", unreached: "calm" };

/** @param {wire.App} app @param {wire.Advice} advice */
export function adviceSection(app, { affected, steps }) {
  return h("div.advice", { key: "advice" },
    affected.length > 0 && h("section", { key: "affected" }, h("h3", {}, "Who is affected"), h("ul.affected", {}, affected.map(group))),
    h("section", { key: "steps" }, h("h3", {}, "What to do"), h("ul.steps", {}, steps.map((step) =>
      h("li", { key: step.action }, h("div", {}, h("p", {}, step.text), h("code", {}, step.command)), control(app, step))))));
}

/** @param {wire.Affected} affected */
function group({ effect, hosts, examples = [], text }) {
  const more = hosts - examples.length;
  return h("li", { key: effect, class: tones[effect] },
    h("p", {}, h("b", {}, count(hosts, "host")), ` ${text}`),
    examples.length > 0 && h("div.chips", {}, examples.map(hostLink), more > 0 && muted(`and ${more} more`)));
}

/** A step that needs files or values has only its command. @param {wire.App} app @param {wire.NextStep} step */
function control(app, step) {
  const entry = app.failure_book.findLast(({ build, attempt }) => build === step.build && attempt === step.attempt);
  switch (step.action) {
    case "logs":
      return h("a.button", { href: toHost(step.host ?? "") }, "Open its log");
    case "retry":
      return entry && retryRollout(app, entry);
    case "retry-host":
      return retryOneHost(app, step);
    case "rollback":
      return rollBack(app, step);
    case "rollback-keep-data":
      return rollBack(app, step, "keep-data");
    case "rollback-with-data":
      return rollBack(app, step, "with-data");
    default:
      return null;
  }
}
