// Buttons that change something: each asks if it should, shows that it is at work, and tells how it went.

import { failureOf } from "./api.js";
import { h } from "./dom.js";
import { refreshAll } from "./feed.js";
import { icon } from "./icons.js";
import { draw, redraw } from "./screen.js";
import { may } from "./session.js";
/** @import { Right } from "./session.js" */

/**
 * @typedef {object} Action
 * @property {string} verb
 * @property {string} subject
 * @property {Right} needs
 * @property {() => Promise<string>} run returns what to tell the user
 * @property {string} [warning] makes the button ask first
 */

const SUCCESS_SHOWN_FOR = 6000;
/** A click within so many milliseconds and pixels of a press repeats it. The time is for touch screens, which may count no double click. */
const REPEAT_TIME = 1000;
const REPEAT_DISTANCE = 24;

/** @type {Set<string>} */
const pending = new Set();
/** @type {{tone: "good" | "bad", text: string} | undefined} */
let outcome;
/** @type {Action | undefined} */
let asking;
/** The latest click, if it was on an action's button. @type {MouseEvent | undefined} */
let pressed;

// A press can put something else under the pointer at once: Resume for Pause, a question's answer, another row. The rest of a double click must not reach that.
document.addEventListener("click", (click) => {
  if (pressed && repeats(click, pressed)) {
    click.preventDefault();
    click.stopPropagation();
  } else {
    pressed = click.target instanceof Element && click.target.closest("[data-action]") ? click : undefined;
  }
}, { capture: true });

/** A click that comes from the keyboard has a count of zero. @param {MouseEvent} click @param {MouseEvent} first */
function repeats(click, first) {
  const near = Math.hypot(click.clientX - first.clientX, click.clientY - first.clientY) <= REPEAT_DISTANCE;
  const soon = click.detail > 1 || click.timeStamp - first.timeStamp < REPEAT_TIME;
  return click.detail > 0 && first.detail > 0 && near && soon;
}

/** @param {Action} action */
const nameOf = (action) => `${action.verb} ${action.subject}`;

/** A token that may not do it gets no button. @param {Action} action */
export function button(action) {
  const name = nameOf(action);
  // A disabled button would lose the focus.
  const busy = pending.has(name) && "true";
  const onclick = () => busy || (action.warning ? ask(action) : perform(action));
  return may(action.needs) && h("button.button", { key: action.verb, type: "button", "data-action": true, "aria-label": name, "aria-disabled": busy, onclick }, action.verb);
}

/** @param {Action} action */
function ask(action) {
  asking = action;
  draw();
  document.querySelector("dialog")?.showModal();
}

/** @param {Action} action */
async function perform(action) {
  const name = nameOf(action);
  if (pending.has(name)) return;
  pending.add(name);
  tell(undefined);
  try {
    const told = tell({ tone: "good", text: await action.run() });
    setTimeout(() => outcome === told && tell(undefined), SUCCESS_SHOWN_FOR);
  } catch (error) {
    const { code, message } = failureOf(error);
    tell({ tone: "bad", text: code === "unreachable" ? `${name}: the outcome is unknown. ${message}` : `${name} failed: ${message}` });
  }
  await refreshAll();
  pending.delete(name);
  redraw();
}

/** @param {typeof outcome} next */
function tell(next) {
  redraw();
  return (outcome = next);
}

/** Nothing of one session is left for the next. */
export function forgetActions() {
  outcome = asking = undefined;
}

/** The question and the outcome, which lie over the page. */
export function overlays() {
  const close = () => document.querySelector("dialog")?.close();
  const action = asking;
  return [
    h("dialog", { "aria-labelledby": "question" }, action && [
      h("h2", { id: "question" }, `${nameOf(action)}?`),
      h("p", {}, action.warning),
      h("footer", {},
        h("button.button", { type: "button", "data-action": true, onclick: close }, "Not now"),
        h("button.button.primary", { type: "button", "data-action": true, onclick: () => (close(), perform(action)) }, action.verb)),
    ]),
    h("div.toasts", { key: "toasts", role: "status" }, outcome && h("div.toast", { class: outcome.tone },
      icon(outcome.tone), h("p", {}, outcome.text), h("button.button", { type: "button", onclick: () => tell(undefined) }, "Dismiss"))),
  ];
}
