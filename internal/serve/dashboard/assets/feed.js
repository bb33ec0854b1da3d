// A feed keeps the answer to a call fresh. After a failure it still has the last one, and says how old that is.

import { failureOf } from "./api.js";
import { redraw } from "./screen.js";
/** @import { Failure } from "./api.js" */

const HIDDEN_EVERY = 30_000;
const NUDGED_AFTER = 500;
/** How long past its turn an answer may be before it counts as stale. */
const GRACE = 7000;

/** @type {Set<{refresh(): Promise<void>}>} */
const running = new Set();

export const refreshAll = () => Promise.all([...running].map((feed) => feed.refresh()));

document.addEventListener("visibilitychange", () => document.hidden || refreshAll());

/** @template T */
export class Feed {
  /** @type {T | undefined} */
  data;
  /** @type {Failure | undefined} */
  failure;
  /** When the data came. */
  at = Date.now();

  #load;
  #life;
  #every;
  #costly;
  #timer = 0;
  #busy = false;
  #nudged = false;
  #call = new AbortController();

  /**
   * @param {AbortSignal} life @param {(signal: AbortSignal) => Promise<T>} load @param {number} every in milliseconds
   * @param {{costly?: boolean}} options a costly call may take long, and is repeated only in its turn and in a visible tab
   */
  constructor(life, load, every = 3000, { costly = false } = {}) {
    this.#load = load;
    this.#life = life;
    this.#every = every;
    this.#costly = costly;
    if (!costly) running.add(this);
    life.addEventListener("abort", () => {
      running.delete(this);
      this.#cancel();
    });
    this.refresh();
  }

  get stale() {
    return this.failure !== undefined || (!document.hidden && !this.#costly && Date.now() - this.at > this.#every + GRACE);
  }

  /** Drops the call that is under way, whose answer may be to an older question. @param {number} delay */
  refreshIn(delay) {
    this.#cancel();
    this.#timer = setTimeout(() => this.refresh(), delay);
  }

  /** Forgets the answer, which is to another question, and asks again. */
  restart() {
    this.data = this.failure = undefined;
    redraw();
    this.refresh();
  }

  /** Has the answer renewed soon. However often this is called, the call under way ends first. */
  nudge() {
    if (!this.#busy && !this.#nudged) this.refreshIn(NUDGED_AFTER);
    this.#nudged = true;
  }

  async refresh() {
    this.#cancel();
    if (this.#life.aborted) return;
    if (this.#costly && document.hidden && (this.data || this.failure)) return this.refreshIn(HIDDEN_EVERY);
    [this.#busy, this.#nudged] = [true, false];
    const { signal } = (this.#call = new AbortController());
    try {
      const data = await this.#load(signal);
      if (signal.aborted) return;
      [this.data, this.failure, this.at] = [data, undefined, Date.now()];
    } catch (error) {
      if (signal.aborted) return;
      this.failure = failureOf(error);
    }
    this.refreshIn(document.hidden ? HIDDEN_EVERY : this.#nudged ? NUDGED_AFTER : this.#every);
    redraw();
  }

  #cancel() {
    clearTimeout(this.#timer);
    this.#call.abort();
    this.#busy = false;
  }
}
