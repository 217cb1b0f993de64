// The messages that match one filter, newest first, kept up to date.

import { call } from "../node.js";
import { redraw } from "../state.js";

const PAGE = 30;
const MOST_REFRESHED = 200;
const UNSETTLED = ["queued", "carried", "delivered"];

export class Listing {
  traces = new Map();
  searching = true;
  failure = null;
  /** Where a search for older messages goes on, or null once it has reached the first. */
  before = undefined;
  #newest = null;
  #whole = new Map();
  #closed = false;

  constructor(filter) {
    this.filter = filter;
    this.older();
  }

  get messages() {
    return [...this.traces].sort(([a], [b]) => b - a).map(([, trace]) => trace);
  }

  close() {
    this.#closed = true;
  }

  /** One more page. The node searches briefly each time, so what it finds shows as it comes. */
  async older() {
    this.searching = true;
    this.failure = null;
    try {
      for (let limit = PAGE; limit > 0 && this.before !== null && !this.#closed; redraw()) {
        const found = await call("find_messages", { ...this.filter, before: this.before, limit });
        await this.#show(found.event_ids);
        this.#newest ??= found.newest;
        this.before = found.next_before;
        limit -= found.event_ids.length;
      }
    } catch (error) {
      this.failure = error;
    }
    this.searching = false;
    redraw();
  }

  /** Add what has come since, and follow the journeys that may have moved on. */
  async update() {
    if (this.#newest === null) return;
    const found = await call("find_messages", { ...this.filter, after: this.#newest, limit: PAGE });
    if (found.next_before !== null && !this.searching) {
      // More has come than a page holds. A list with a hole in it would mislead, so start afresh.
      this.traces.clear();
      this.before = found.next_before;
    } else if (found.next_before !== null) return;
    const moving = this.messages.filter(
      (t, n) => n < PAGE || t.recipients.some((r) => UNSETTLED.includes(r.status)),
    );
    await this.#show(
      [...found.event_ids, ...moving.map((t) => t.message.event_id)].slice(0, MOST_REFRESHED),
    );
    this.#newest = found.newest;
  }

  bodyOf({ event_id, body, next_offset }) {
    return {
      text: this.#whole.get(event_id) ?? body,
      cut: Boolean(next_offset) && !this.#whole.has(event_id),
    };
  }

  async expand(eventId) {
    const { messages } = await call("show_messages", { event_ids: [eventId], whole: true });
    for (const { message } of messages) this.#whole.set(eventId, message.body);
    redraw();
  }

  async #show(event_ids) {
    if (!event_ids.length) return;
    const { messages } = await call("show_messages", { event_ids });
    for (const trace of messages) this.traces.set(trace.message.event_id, trace);
  }
}
