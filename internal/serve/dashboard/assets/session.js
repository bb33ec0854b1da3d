// The token stays in this tab's session storage, and goes only into the Authorization header.

/** @import { Caller } from "./wire.js" */

const KEY = "torpor-token";

/** The API's names for what a token may do. */
const actions = {
  see: "see hosts",
  inspect: "read",
  meter: "read usage",
  wake: "create and wake hosts",
  ship: "deploy",
  manage: "manage hosts, their data and tokens",
  survey: "read about the cluster",
};

/** @typedef {keyof typeof actions} Right */

/** @type {{token: string, caller: Caller, life: AbortController} | undefined} */
let session;

export const savedToken = () => sessionStorage.getItem(KEY) ?? "";
export const token = () => session?.token ?? "";
export const caller = () => session?.caller.token;

/** @param {Right} right */
export const may = (right) => session?.caller.actions.includes(actions[right]) ?? false;

/** The signal ends with the session, and its reason is a sentence for the user. @param {string} token @param {Caller} caller */
export function begin(token, caller) {
  sessionStorage.setItem(KEY, token);
  session = { token, caller, life: new AbortController() };
  return session.life.signal;
}

export function end(why = "") {
  const ended = session;
  sessionStorage.removeItem(KEY);
  session = undefined;
  ended?.life.abort(why);
}
