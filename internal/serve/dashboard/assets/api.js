// Calls of the API. Paths are relative, so the page also works under a proxy's prefix.

import * as session from "./session.js";
/** @import * as wire from "./wire.js" */

/** @typedef {Record<string, string | number | undefined>} Query */

/** Without a quorum, a node waits some seconds for a leader before it answers a read. */
const READ_PATIENCE = 20_000;

export class Failure extends Error {
  /** @param {string} code the API's, or "unreachable" @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error */
export const failureOf = (error) => (error instanceof Failure ? error : new Failure("unreachable", "The node does not answer."));

/** Leaves out what is empty. @param {Query} query */
export function queryString(query) {
  const text = String(new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []))));
  return text && `?${text}`;
}

/** Encodes each value as one segment of a path. @param {TemplateStringsArray} parts @param {string[]} values */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {string} target @param {RequestInit} init */
async function send(target, init, token = session.token()) {
  const response = await fetch(`v1/${target}`, { ...init, headers: { Authorization: `Bearer ${token}` }, credentials: "same-origin", redirect: "error" });
  if (response.ok) return response;
  /** @type {Partial<wire.ErrorBody> | undefined} */
  const body = await response.json().catch(() => undefined);
  const { code, message } = body?.error ?? { code: "unreachable", message: `Something in front of the node answers with status ${response.status}.` };
  if (code === "unauthorized" && token === session.token()) session.end("The token is no longer valid.");
  throw new Failure(code, message);
}

/** @template T @param {string} target @param {AbortSignal} signal @param {string} [token] @returns {Promise<T>} */
async function get(target, signal, token) {
  return (await send(target, { signal: AbortSignal.any([signal, AbortSignal.timeout(READ_PATIENCE)]) }, token)).json();
}

/** @template T @param {string} target @param {object} [body] @returns {Promise<T>} */
export async function post(target, body) {
  return (await send(target, { method: "POST", body: body && JSON.stringify(body) })).json();
}

/** @type {(token: string) => Promise<wire.Caller>} */
export const caller = (token) => get("caller", new AbortController().signal, token);
/** @type {(signal: AbortSignal) => Promise<wire.Summary>} */
export const summary = (signal) => get("summary", signal);
/** @type {(signal: AbortSignal) => Promise<wire.Node>} */
export const node = (signal) => get("node", signal);
/** @type {(signal: AbortSignal) => Promise<wire.NodeList>} */
export const nodes = (signal) => get("nodes", signal);
/** @type {(signal: AbortSignal, id: string, query: Query) => Promise<wire.LossPage>} */
export const nodeLoss = (signal, id, query) => get(path`node-losses/${id}` + queryString(query), signal);
/** @type {(signal: AbortSignal) => Promise<wire.RegionList>} */
export const regions = (signal) => get("regions", signal);
/** @type {(signal: AbortSignal) => Promise<wire.AppList>} */
export const apps = (signal) => get("apps", signal);
/** @type {(signal: AbortSignal) => Promise<wire.Maintenance>} */
export const maintenance = (signal) => get("maintenance", signal);
/** @type {(signal: AbortSignal, query?: Query) => Promise<wire.OperationList>} */
export const operations = (signal, query = {}) => get(`operations${queryString(query)}`, signal);
/** @type {(signal: AbortSignal, query: Query) => Promise<wire.AuditPage>} */
export const audit = (signal, query) => get(`audit${queryString(query)}`, signal);
/** @type {(signal: AbortSignal, query: Query) => Promise<wire.HostPage>} */
export const hosts = (signal, query) => get(`hosts${queryString(query)}`, signal);
/** @type {(signal: AbortSignal, name: string) => Promise<wire.Host>} */
export const host = (signal, name) => get(path`hosts/${name}`, signal);
/** @type {(signal: AbortSignal, name: string) => Promise<wire.Timeline>} */
export const timeline = (signal, name) => get(path`hosts/${name}/timeline?limit=200`, signal);
/** @type {(signal: AbortSignal, name: string, query: Query) => Promise<wire.PointList>} */
export const points = (signal, name, query) => get(path`hosts/${name}/points` + queryString(query), signal);
/** @type {(signal: AbortSignal, name: string, query: Query) => Promise<wire.HostUsage>} */
export const hostUsage = (signal, name, query) => get(path`hosts/${name}/usage` + queryString(query), signal);
/** A report on all hosts reads the usage of each, and so has no timeout. @type {(signal: AbortSignal, query: Query) => Promise<wire.UsageReport>} */
export const usage = async (signal, query) => (await send(`usage${queryString(query)}`, { signal })).json();

/**
 * Yields a host's latest lines, then each batch of new ones. The first batch is empty, and says that the stream is open.
 * @param {AbortSignal} signal @param {string} name @param {number} tail
 * @returns {AsyncGenerator<wire.LogLine[]>}
 */
export async function* log(signal, name, tail) {
  const { body } = await send(path`hosts/${name}/logs?follow&tail=${String(tail)}`, { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  yield [];
  for (let rest = "", part; (part = (await reader?.read())?.value) !== undefined; ) {
    const texts = (rest + part).split("\n");
    rest = texts.pop() ?? "";
    yield texts.map((text) => {
      /** @type {wire.LogLine | wire.ErrorBody} */
      const line = JSON.parse(text);
      if ("error" in line) throw new Failure(line.error.code, line.error.message);
      return line;
    });
  }
}
