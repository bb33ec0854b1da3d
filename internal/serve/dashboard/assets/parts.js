// The pieces that every page is made of.

import { fieldOf, h } from "./dom.js";
import { age, moment, relative, shortID } from "./format.js";
import { to, toHost } from "./route.js";
import { may } from "./session.js";
import { toneOf } from "./tones.js";
/** @import { Child, Children } from "./dom.js" */
/** @import { Feed } from "./feed.js" */
/** @import { Tone } from "./tones.js" */

/** @param {string} word @param {Tone} tone */
export const badge = (word, tone = toneOf(word)) => h("span.badge", { class: tone }, word);

/** @param {Children} children */
export const muted = (...children) => h("span.muted", {}, children);

/** @param {Children} children */
export const row = (...children) => h("span.row", {}, children);

/** @param {string} text */
export const empty = (text) => h("p.empty", {}, text);

/** @param {string} href @param {Children} children */
export const link = (href, ...children) => h("a", { href }, children);

/** @param {string} name */
export const hostLink = (name) => link(toHost(name), name);

/** @param {string} app */
export const appLink = (app) => link(to(may("inspect") ? "rollouts" : "hosts", { app }), app);

/** @param {string | undefined} id */
export const build = (id) => id && h("code", { title: id }, shortID(id));

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: moment(time) }, relative(time));

/** Text that may span lines and contain an app's output. @param {string | undefined} text */
export const output = (text) => text && h("pre.output", {}, text);

/** @param {Child} title @param {Child} aside @param {Children} children */
export const card = (title, aside, ...children) =>
  h("section.card", { key: typeof title === "string" && title }, h("header", {}, h("h2", {}, title), h("div.aside", {}, aside)), children);

/** Leaves out the terms that have no value. @param {Record<string, Child>} terms */
export const facts = (terms) =>
  h("dl.facts", {}, Object.entries(terms).map(([term, value]) => value && h("div", { key: term }, h("dt", {}, term), h("dd", {}, value))));

/**
 * On a phone each row becomes a block, whose cells carry their column's name.
 * @template T
 * @param {T[]} items @param {(item: T) => string | number} key @param {Record<string, (item: T) => Child>} columns
 */
export function table(items, key, columns) {
  const cells = (/** @type {T} */ item) => Object.entries(columns).map(([name, cell]) => h("td", { "data-label": name }, cell(item)));
  return h("table", {},
    h("thead", {}, h("tr", {}, Object.keys(columns).map((name) => h("th", { scope: "col", "data-label": name }, name)))),
    h("tbody", {}, items.map((item) => h("tr", { key: key(item) }, cells(item)))));
}

/**
 * Shows a feed's data, and why it is missing or old.
 * @template T @param {Feed<T>} feed @param {(data: T) => Child} view @returns {Child}
 */
export function fed(feed, view) {
  const { data, failure } = feed;
  if (data === undefined) return failure ? h("p.notice.bad", { role: "alert" }, failure.message) : empty("Loading…");
  const since = `This is from ${age((Date.now() - feed.at) / 1000)} ago.`;
  return [feed.stale && h("p.notice.warn", { key: "stale" }, since, " ", failure?.message), view(data)];
}

/** @param {string} label @param {string | undefined} value @param {Record<string, string>} options @param {(value: string) => void} choose */
export function select(label, value = "", options, choose) {
  const all = Object.entries(value in options ? options : { ...options, [value]: value }).sort(([a], [b]) => Number(b === "") - Number(a === ""));
  return h("select", { key: label, "aria-label": label, value, onchange: (event) => choose(fieldOf(event).value) },
    all.map(([value, text]) => h("option", { key: value, value }, text)));
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} choose */
export const toggle = (label, checked, choose) =>
  h("label.toggle", {}, h("input", { type: "checkbox", checked, onchange: (event) => choose(fieldOf(event).checked) }), label);

/** @param {string | undefined} first the first page, unless this is it @param {string | undefined} next */
export const pager = (first, next) =>
  (first || next) && h("nav.pager", { "aria-label": "Pages" },
    first && h("a.button", { key: "first", href: first }, "First page"), next && h("a.button", { key: "next", href: next }, "Next page"));
