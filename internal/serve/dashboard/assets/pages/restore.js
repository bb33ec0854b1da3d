// A host's restore points: finding one by its time, restoring it in place or as a copy, and undoing that.
// The node finds the point. Each button sends the id of the point that is shown, and the life of the name that it belongs to.

import { button } from "../actions.js";
import * as api from "../api.js";
import { fieldOf, h } from "../dom.js";
import { Feed } from "../feed.js";
import { count, now } from "../format.js";
import { card, empty, fed, hostLink, muted, select, table, when } from "../parts.js";
import { draw, redraw } from "../screen.js";
import { may } from "../session.js";
import { exact, fromField, inBothZones, localZone, toField } from "../zones.js";
/** @import * as wire from "../wire.js" */

const PAGE = 8;

/** @param {AbortSignal} life @param {string} name @param {string} incarnation */
export function openRestore(life, name, incarnation) {
  const openedAt = now();
  let inUTC = false;
  /** The time in the field, once the user has changed it. @type {string | undefined} */
  let typed;
  /** Where the list begins. @type {{at?: string, point?: string}} */
  let start = {};
  /** Only the user changes this, so new points cannot move it. @type {{point: wire.Point, at?: string} | undefined} */
  let chosen;
  let finding = false;
  let copyName = "";
  /** @type {wire.Restored | undefined} */
  let copied;
  /** @type {string | undefined} */
  let lastSign;

  // This call lists the store, so it is repeated early only when the host's data has changed.
  const points = new Feed(life, async (signal) => {
    const list = await api.points(signal, name, { ...start, incarnation, limit: PAGE });
    if (finding && !signal.aborted) {
      finding = false;
      chosen = list.points[0] && { point: list.points[0], at: start.at };
    }
    return list;
  }, 30_000);

  /** @param {string} sign differs whenever the points may */
  function notice(sign) {
    if (lastSign !== undefined && sign !== lastSign) points.nudge();
    lastSign = sign;
  }

  /** @param {typeof start} next */
  function listFrom(next) {
    start = next;
    finding = next.at !== undefined;
    points.refresh();
  }

  /** @param {typeof chosen} next */
  function choose(next) {
    chosen = next;
    finding = false;
    redraw();
  }

  /** On a phone the list is below the choice, and longer than the screen. @param {wire.Point} point */
  function pick(point) {
    choose({ point });
    draw();
    document.querySelector(".choice")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {{point: string, as?: string}} request @returns {Promise<wire.Restored>} */
  const send = (request) => api.post(api.path`hosts/${name}/restore` + api.queryString({ incarnation }), request);

  /** @param {wire.Point} point */
  async function restoreInPlace(point) {
    try {
      const { replaced } = await send({ point: point.id });
      choose(undefined);
      return `${name} is restored to point ${point.id}.${replaced ? ` It was at point ${replaced}.` : ""}`;
    } finally {
      // Even a call that has failed may have restored, and the old list would then undo another restore.
      start = {};
      finding = false;
      points.restart();
    }
  }

  /** @param {wire.Point} point */
  const consequence = (point) =>
    `Its data goes back to point ${point.id}, saved ${inBothZones(point.time)}. What was written since leaves the host, but stays among its restore points. ` +
    "Its build and variables stay as they are, and requests wait meanwhile.";

  /** @param {wire.Point} point */
  const restoreButton = (point) =>
    button({ verb: "Restore", subject: `${name} to point ${point.id}`, needs: "manage", warning: consequence(point), run: () => restoreInPlace(point) });

  /** @param {wire.Point} point @param {string} as @param {boolean} deleted */
  function copyButton(point, as, deleted) {
    const run = async () => {
      copied = await send({ point: point.id, as });
      copyName = "";
      return `${copied.host.name} is created from point ${point.id}.`;
    };
    const inherits = deleted ? "" : ` It gets the variables and secrets of ${name}, which stays as it is.`;
    const warning = `A new host gets the data saved ${inBothZones(point.time)}, and runs the app's schedules.${inherits}`;
    return button({ verb: "Copy", subject: `point ${point.id} to ${as}`, needs: "manage", warning, run });
  }

  /** @param {wire.LastRestore} last */
  const undoNotice = ({ time, replaced }) => h("div.notice.calm.toolbar", { key: "undo" },
    h("p", {}, "The last restore, ", when(time), ", replaced point ", h("code", {}, replaced.id), "."),
    button({ verb: "Undo", subject: `the last restore of ${name}`, needs: "manage", warning: consequence(replaced), run: () => restoreInPlace(replaced) }));

  /** @param {wire.Restored} done */
  const copyNotice = ({ host, point, warnings = [] }) => h("div.notice", { key: "copy", class: warnings.length > 0 ? "warn" : "good" },
    h("p", {}, hostLink(host.name), " is a copy of point ", h("code", {}, point.id), "."), warnings.map((warning) => h("p", {}, warning)));

  function timeForm() {
    const value = typed ?? toField(openedAt, inUTC);
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      choose(undefined);
      listFrom({ at: fromField(typed ?? toField(openedAt, inUTC), inUTC) });
    };
    const oninput = (/** @type {Event} */ event) => {
      typed = fieldOf(event).value;
      choose(undefined);
    };
    const setZone = (/** @type {string} */ zone) => {
      inUTC = zone === "utc";
      choose(undefined);
    };
    return h("form.fields", { key: "time", onsubmit },
      h("label", {}, "The data as it was at", h("input", { type: "datetime-local", step: 1, required: true, max: "9999-12-31T00:00:00", value, oninput })),
      localZone !== "UTC" ? select("Time zone", inUTC ? "utc" : "", { "": localZone, utc: "UTC" }, setZone) : muted("UTC"),
      h("button.button", { type: "submit" }, "Find"));
  }

  /** @param {NonNullable<typeof chosen>} choice @param {boolean} deleted */
  function choiceView({ point, at }, deleted) {
    const oninput = (/** @type {Event} */ event) => {
      copyName = fieldOf(event).value;
      redraw();
    };
    return h("div.choice", { key: `point ${point.id}` },
      h("div", { role: "status" },
        h("b", {}, "Point ", h("code", {}, point.id)),
        h("p", {}, `Saved ${inBothZones(point.time)}`),
        at && h("p.muted", {}, `The last one at or before ${exact(at, inUTC)}`)),
      may("manage") && [
        !deleted && h("div.toolbar", {}, "In place of the host's data", restoreButton(point)),
        h("div.fields", {},
          h("label", {}, "As a new host", h("input", { type: "text", value: copyName, placeholder: `copy.${name}`, autocapitalize: "off", spellcheck: "false", oninput })),
          copyButton(point, copyName.trim() || `copy.${name}`, deleted)),
      ]);
  }

  /** @param {wire.PointList} list */
  function pointTable(list) {
    if (list.points.length === 0) {
      return empty(list.oldest ? `No point is that old. The oldest was saved ${exact(list.oldest.time, inUTC)}.` : "Nothing has been saved yet.");
    }
    const chooser = (/** @type {wire.Point} */ point) => h("button.button", {
      type: "button", "aria-label": `Choose point ${point.id}`, "aria-pressed": String(point.id === chosen?.point.id), onclick: () => pick(point),
    }, "Choose");
    return table(list.points, (point) => point.id, {
      Point: (point) => h("code", {}, point.id),
      Saved: (point) => h("time", { datetime: point.time }, exact(point.time, inUTC)),
      "Epoch's cause": (point) => point.cause,
      Actions: (point) => may("manage") && chooser(point),
    });
  }

  function pager() {
    const { newer, older } = points.data ?? {};
    const turn = (/** @type {string} */ text, /** @type {typeof start} */ to) => h("button.button", { key: text, type: "button", onclick: () => listFrom(to) }, text);
    const buttons = [(start.at || start.point) && turn("Newest", {}), newer && turn("Newer", { point: newer }), older && turn("Older", { point: older })];
    return buttons.some(Boolean) && h("nav.pager", { "aria-label": "Pages of points" }, buttons);
  }

  /** @param {boolean} deleted */
  function view(deleted = false) {
    const { total, oldest, last_restore } = points.data ?? {};
    return card("Restore points", total && oldest && muted(`${count(total, "point")}, the oldest `, when(oldest.time)),
      last_restore && !deleted && !points.stale && undoNotice(last_restore),
      copied && copyNotice(copied),
      h("div.restore", { key: "restore" },
        h("div.body", {}, timeForm(), chosen ? choiceView(chosen, deleted) : h("p.muted", {}, "Find a point by its time. Nothing changes until you confirm.")),
        h("div.points", {}, fed(points, pointTable), pager())));
  }

  /** A deleted host has points until its retention ends, unless it was purged. */
  const viewOfDeleted = () => (points.failure ? points.failure.code !== "not-found" : points.data || start.at || start.point) && view(true);

  return { notice, view, viewOfDeleted };
}
