// The whole screen is drawn anew from the present state, at most once a frame.

import { render } from "./dom.js";
/** @import { Child } from "./dom.js" */

const root = /** @type {HTMLElement} */ (document.getElementById("screen"));

/** @type {() => Child} */
let view = () => null;
let due = false;

/** @param {() => Child} next */
export function show(next) {
  view = next;
  draw();
}

export function draw() {
  due = false;
  render(root, view());
}

export function redraw() {
  if (due) return;
  due = true;
  // A hidden tab gets no frames, but its title must still tell of problems.
  if (document.hidden) setTimeout(draw);
  else requestAnimationFrame(draw);
}

// Ages, such as "5 s ago", change without any news.
setInterval(() => document.hidden || redraw(), 1000);
document.addEventListener("visibilitychange", draw);
