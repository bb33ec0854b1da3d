import { h } from "./dom.js";

/** Strokes on a grid of 20. */
const strokes = {
  overview: "M2 10h3.5L8 4l4 12 2.5-6H18",
  hosts: "M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z",
  rollouts: "M10 13V3M6 7l4-4 4 4M3 12v5h14v-5",
  queue: "M7 5h10M7 10h10M7 15h10M3 5h.5M3 10h.5M3 15h.5",
  nodes: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.5M6 14h.5",
  audit: "M5 2.5h7l3.5 3.5v11.5H5zM8 10h4.5M8 13.5h4.5",
  bad: "M7 2.5h6L17.5 7v6L13 17.5H7L2.5 13V7zM10 6.5v4M10 13.4v.1",
  warn: "M10 3l8 14H2zM10 8.5v3.5M10 14.5v.1",
  good: "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15zM6.8 10.2l2.2 2.3 4.2-4.8",
};

/** @typedef {keyof typeof strokes} Icon */

/** @param {Icon} name */
export const icon = (name) => h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: strokes[name] }));

export const brand = () => h("span.brand", {}, h("img", { src: "assets/icon.svg", alt: "", width: 28, height: 28 }), "Torpor");
