// An app's builds, with their labels, dates and sizes.

import { h } from "../dom.js";
import { count, moment, size } from "../format.js";
import { badge, build, muted, row, table } from "../parts.js";
/** @import * as wire from "../wire.js" */

/** A build's id, and its label if it has one. @param {wire.App} app @param {string | undefined} id */
export function labelled({ builds }, id) {
  const label = builds.find((known) => known.id === id)?.label;
  return id && [build(id), label && h("small.muted", {}, label)];
}

/** @param {wire.App} app @param {Record<string, number>} passed counts the hosts by the build that last passed on them */
export function buildTable(app, passed) {
  return table(app.builds.toReversed(), ({ id }) => id, {
    Build: ({ id }) => build(id),
    Label: ({ label, image, digest }) => [label, image && h("small.muted", { title: digest }, `image ${image}`)],
    Deployed: ({ deployed_at }) => (deployed_at ? h("time", { datetime: deployed_at }, moment(deployed_at)) : muted("not recorded")),
    Size: ({ bytes, files }) => [size(bytes), h("small.muted", {}, count(files, "file"))],
    "Last passed on": ({ id }) => count(passed[id] ?? 0, "host"),
    Use: ({ id }) => uses(app, id),
  });
}

/** @param {wire.App} app @param {string} id */
function uses(app, id) {
  const badges = [
    id === app.build && badge("current", "good"),
    id === app.previous && id !== app.build && badge("previous"),
    app.failure_book.some((entry) => entry.build === id && entry.blames === "build") && badge("failed"),
  ].filter(Boolean);
  return badges.length > 0 && row(badges);
}
