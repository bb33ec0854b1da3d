// The frame around every page: the navigation, and whether what is shown can be believed.

import { forgetActions, overlays } from "./actions.js";
import * as api from "./api.js";
import { h } from "./dom.js";
import { Feed } from "./feed.js";
import { age, clock } from "./format.js";
import { loadGlance } from "./glance.js";
import { brand, icon } from "./icons.js";
import { openPage, sections, subpages } from "./pages.js";
import { empty } from "./parts.js";
import { problemsOf } from "./problems.js";
import { place, to } from "./route.js";
import { draw, show } from "./screen.js";
import * as session from "./session.js";
/** @import { Glance } from "./glance.js" */
/** @import { Page } from "./pages.js" */
/** @import { Problem } from "./problems.js" */
/** @import { Node } from "./wire.js" */

/** @param {AbortSignal} life */
export function openShell(life) {
  const glance = new Feed(life, loadGlance);
  const node = new Feed(life, api.node, 60_000);
  const address = () => `${place().section}/${place().name}`;
  const open = () => {
    const visit = new AbortController();
    return { address: address(), visit, page: openPage(AbortSignal.any([life, visit.signal])) };
  };
  let shown = open();
  let cursor = pageCursor();

  window.addEventListener("hashchange", () => {
    // A filter also goes back to the first page, but its field must keep the focus.
    const turned = cursor !== pageCursor() && !document.activeElement?.matches("input, select");
    cursor = pageCursor();
    if (shown.address === address()) {
      shown.page.requery?.();
      draw();
      if (turned) goToTop();
      return;
    }
    shown.visit.abort();
    shown = open();
    draw();
    goToTop();
  }, { signal: life });
  window.addEventListener("keydown", focusSearch, { signal: life });

  forgetActions();
  show(() => {
    const problems = glance.data ? problemsOf(glance.data) : [];
    document.title = `${glance.stale ? "(stale) " : problems.length ? `(${problems.length}) ` : ""}${shown.page.title} · Torpor`;
    return h("div.shell", { key: "shell", class: glance.stale && "stale" },
      h("button.button.skip", { type: "button", onclick: focusPage }, "Skip to the page"),
      sidebar(problems, node.data), main(shown.address, shown.page, glance), overlays());
  });
}

const focusPage = () => document.querySelector("h1")?.focus({ preventScroll: true });

function goToTop() {
  window.scrollTo(0, 0);
  focusPage();
}

/** Where the page of a list begins. */
const pageCursor = () => place().query.after ?? place().query.before;

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  const search = /** @type {HTMLInputElement | null} */ (document.querySelector("input[type=search]"));
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.select();
  }
}

/** @param {Problem[]} problems @param {Node | undefined} node */
function sidebar(problems, node) {
  const token = session.caller();
  return h("header.sidebar", {},
    h("a", { href: to("") }, brand()),
    h("nav", { "aria-label": "Sections" }, sections.map(({ path, title, symbol, needs }) =>
      session.may(needs) && h("a", { key: path, href: to(path), "aria-current": path === (subpages[place().section]?.under ?? place().section) && "page" },
        icon(symbol), title, path === "" && problems[0] && h("span.tally", { class: problems[0].tone, title: "Problems" }, problems.length)))),
    h("footer", {},
      h("p", {}, h("b", {}, token?.name), h("span.muted", {}, token?.role, token?.account && ` in ${token.account}`, node && ` · via ${node.name}`)),
      h("button.button", { type: "button", onclick: () => session.end() }, "Sign out")));
}

/** @param {string} key @param {Page} page @param {Feed<Glance>} glance */
function main(key, page, glance) {
  const { data, stale } = glance;
  const doubt = stale ? "Stale" : data?.summary.quorum === false ? "No quorum" : "";
  return h("main", { key },
    h("div.banners", { key: "banners" }, stale ? staleBanner(glance) : doubt && banner("There is no quorum.", `${data?.no_quorum?.advice ?? ""} Changes fail, and counts may be out of date.`)),
    h("header.title", {}, h("h1", { tabindex: -1 }, page.title), h("span.pulse", { class: doubt ? "bad" : "good" }, doubt || "Live")),
    h("div.page", { key: "page" }, data ? page.view(data) : !stale && empty("Loading…")));
}

/** @param {Feed<Glance>} glance */
function staleBanner({ data, failure, at }) {
  const headline = !failure ? "The API is slow to answer." : failure.code === "unreachable" ? "The API is unreachable." : `The API refuses: ${failure.message}.`;
  return banner(headline, data && `What you see is from ${clock(at)}, ${age((Date.now() - at) / 1000)} ago. Trying again.`);
}

/** Only the headline is announced, since the rest changes each second. @param {string} headline @param {string | undefined} detail */
const banner = (headline, detail) => h("div.banner.bad", {}, icon("bad"), h("p", {}, h("b", { role: "alert" }, headline), " ", detail));
