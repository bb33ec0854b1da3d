import * as api from "./api.js";
import { h } from "./dom.js";
import { brand } from "./icons.js";
import { draw, show } from "./screen.js";
import * as session from "./session.js";

const UNKNOWN = "This cluster does not know that token.";
const RETRY_AFTER = 3000;

/** Asks for a token until the cluster accepts one. @param {string} complaint @returns {Promise<AbortSignal>} the session's life */
export function signIn(complaint) {
  return new Promise((signedIn) => {
    const field = () => /** @type {HTMLInputElement | null} */ (document.getElementById("token"));
    let [busy, retry] = [false, 0];

    /** @param {string} token */
    async function attempt(token) {
      clearTimeout(retry);
      [busy, complaint] = [true, ""];
      draw();
      try {
        // A header cannot contain other characters, and no token has them.
        if (!/^[!-~]+$/.test(token)) throw new api.Failure("unauthorized", UNKNOWN);
        signedIn(session.begin(token, await api.caller(token)));
      } catch (error) {
        const { code, message } = api.failureOf(error);
        [busy, complaint] = [false, code === "unauthorized" ? UNKNOWN : message];
        draw();
        if (code !== "unauthorized") {
          retry = setTimeout(() => attempt(token), RETRY_AFTER);
          return;
        }
        session.end();
        field()?.select();
      }
    }

    /** @param {Event} event */
    function onsubmit(event) {
      event.preventDefault();
      // This also drops the byte-order mark and the line end of a token that was copied from a file.
      if (!busy) attempt(field()?.value.trim() ?? "");
    }

    const exposed = !window.isSecureContext && h("p.notice.warn", { key: "exposed" }, "This page came over plain HTTP, so the network can read the token. Use HTTPS or a tunnel.");
    document.title = "Sign in · Torpor";
    // The field has no name, so that no submission of the form could put it in an address.
    show(() => h("main.signin", { key: "signin" }, h("form.card", { onsubmit },
      h("h1", {}, brand()),
      h("label", { for: "token" }, "API token"),
      h("input", { id: "token", type: "password", required: true, autocomplete: "current-password", "aria-describedby": "hint" }),
      complaint && h("p.notice.bad", { key: "complaint", role: "alert" }, complaint),
      exposed,
      h("button.button.primary", { type: "submit", "aria-disabled": busy && "true" }, "Sign in"),
      h("p.muted", { id: "hint" }, "The first token is in ", h("code", {}, "admin.token"), " in a control node's data folder. ",
        h("code", {}, "torpor token create"), " makes others."))));
    field()?.focus();
    if (session.savedToken()) attempt(session.savedToken());
  });
}
