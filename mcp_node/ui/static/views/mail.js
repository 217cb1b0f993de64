// This device's conversations, and each message's journey.

import { write } from "../compose.js";
import { h } from "../dom.js";
import { call } from "../node.js";
import {
  address,
  avatar,
  badge,
  banner,
  chips,
  count,
  empty,
  icon,
  moment,
  sentence,
  teamTag,
} from "../parts.js";
import { act, isPerson, redraw, refresh, state } from "../state.js";
import { Listing } from "./listing.js";

export const title = "Mail";

const STEPS = ["queued", "carried", "delivered", "woken", "read"];
// Mail need not be carried, and need wake nobody. These steps it must take.
const CERTAIN = ["delivered", "read"];
const JOURNEYS_SHOWN = 3;
const MOST_MARKS = 200;
const TYPING_PAUSE_MS = 150;

let query = "";
let typing = null;
let listing = null;

const choiceOf = ({ between, team }) =>
  between ? between.toSorted().join("/") : `*/${encodeURIComponent(team)}`;

function filter() {
  const [first, second] = state.choice.split("/");
  if (first === "*") return { query, broadcasts: true, team: decodeURIComponent(second) };
  return { query, team: state.team || null, between: second ? [first, second] : null };
}

export async function load() {
  if (JSON.stringify(listing?.filter) !== JSON.stringify(filter())) {
    listing?.close();
    listing = new Listing(filter());
  }
  const [listed] = await Promise.all([
    call("list_conversations", { team: state.team || null }),
    listing.update(),
  ]);
  return listed;
}

export function draw({ conversations }) {
  const oninput = ({ target }) => {
    query = target.value;
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING_PAUSE_MS);
  };
  const label = state.choice ? "Search this conversation" : "Search all mail";
  return h(
    "div.split",
    h(
      "nav.panel.choices",
      { "aria-label": "Conversations" },
      h(
        "a",
        { href: "#mail", "aria-current": !state.choice && "true" },
        h("b", "All mail"),
        h("small", "Sent or received on this device"),
      ),
      conversations.map(conversation),
    ),
    h(
      "section.panel.detail",
      { "aria-label": "Messages" },
      h(
        "label.search",
        icon("search"),
        h("input", {
          type: "search",
          value: query,
          oninput,
          maxlength: 200,
          placeholder: label,
          "aria-label": label,
        }),
        h("kbd", { "aria-hidden": "true" }, "/"),
      ),
      listing &&
        h(
          "div.thread",
          { key: JSON.stringify(listing.filter) },
          listing.messages.map(message),
          ending(),
        ),
    ),
  );
}

function conversation(listed) {
  const choice = choiceOf(listed);
  const [one, other] = listed.addresses.toSorted();
  return h(
    "a",
    { key: choice, href: `#mail/${choice}`, "aria-current": state.choice === choice && "true" },
    h(
      "div.line",
      listed.between ? h("span.one-line", address(one)) : h("b", "Broadcasts"),
      moment(listed.at),
    ),
    h("div.one-line", listed.between ? address(other) : ["in ", h("bdi", listed.team)]),
    h("small.one-line", listed.preview),
  );
}

function ending() {
  if (listing.failure) return banner("bad", sentence(listing.failure.message));
  if (listing.searching) return h("p.advice", { role: "status" }, "Searching…");
  const older = () => {
    listing.older();
    redraw();
  };
  if (listing.before !== null)
    return h("p.advice", h("button", { onclick: older }, "Show older mail"));
  if (listing.traces.size) return null;
  if (listing.filter.query.trim())
    return empty(
      "search",
      "No message matches",
      "Every word must be in a message's subject, body, sender or id.",
    );
  return empty(
    "mail",
    "No mail yet",
    "What this device's agents send and receive shows here, with how far it got.",
  );
}

function message({ message: sent, to_team, recipients }) {
  const { id, event_id, from_address, from_agent_id } = sent;
  const { text, cut } = listing.bodyOf(sent);
  const mine = recipients.find((recipient) => isPerson(recipient.address));
  const markRead = () => call("get_inbox", { message_id: id }, to_team);
  const reply = () => {
    // The person can answer a message only as the agent that it came to.
    write(from_agent_id, sent.from_team === to_team ? id : null);
    if (mine.status === "delivered") markRead().then(refresh, refresh);
  };
  const [shown, folded] = [recipients.slice(0, JOURNEYS_SHOWN), recipients.slice(JOURNEYS_SHOWN)];
  return h(
    "article.message",
    { key: event_id },
    avatar(from_address),
    h(
      "div",
      h(
        "header",
        address(from_address),
        icon("arrow"),
        recipients.length === 1
          ? address(recipients[0].address)
          : count(recipients.length, "agent"),
        teamTag({ team: to_team }),
        sent.kind && h("bdi.badge", sent.kind),
        sent.urgent && badge("urgent"),
        sent.late && badge("late", "It arrived after a message that was sent later."),
        moment(sent.sent_at),
      ),
      sent.subject && h("h3.text", marked(sent.subject)),
      h(
        "p.text",
        marked(text),
        cut && [
          "… ",
          h("button.quiet", { onclick: () => listing.expand(event_id).catch(refresh) }, "Show all"),
        ],
      ),
      chips(sent.files ?? []),
      shown.map((recipient) => journey(recipient, recipients.length > 1)),
      folded.length > 0 &&
        h(
          "details",
          h("summary", `${folded.length} more`),
          folded.map((recipient) => journey(recipient, true)),
        ),
      mine &&
        h(
          "div.chips",
          from_agent_id && h("button", { onclick: reply }, "Reply"),
          mine.status === "delivered" &&
            h("button", { onclick: () => act(markRead(), "Marked as read.") }, "Mark as read"),
        ),
    ),
  );
}

/** The steps that a message has taken, and those that still lie ahead of it. */
function journey({ address: to, status, wake_status, reason, steps }, named) {
  const times = new Map(steps.map(({ step, at }) => [step === "sent" ? "queued" : step, at]));
  // One report can bring news of several steps, and then only the last has a time.
  const wasRead = status === "read" || status === "acknowledged";
  const taken = (name) => times.has(name) || name === status || (wasRead && CERTAIN.includes(name));
  const order = STEPS.includes(status) ? STEPS : [...STEPS, status];
  const current = order.findLast(taken);
  const ahead = order.slice(order.indexOf(current) + 1).filter((name) => CERTAIN.includes(name));
  const step = (name) => {
    const title = times.has(name)
      ? new Date(times.get(name)).toLocaleString()
      : !taken(name) && "not yet";
    return h(
      "li",
      {
        key: name,
        class: `${name} ${taken(name) ? "done" : "ahead"}`,
        title,
        "aria-current": name === current && "step",
      },
      name,
    );
  };
  const explained = !wasRead && reason;
  return h(
    "div.journey",
    h("ol", { "aria-label": `Journey to ${to}` }, [...order.filter(taken), ...ahead].map(step)),
    named && address(to),
    explained && h("small", STEPS.includes(status) && `wake ${wake_status}: `, h("bdi", reason)),
  );
}

/** The text, with the words that were searched for marked. */
function marked(text) {
  const words = listing.filter.query.split(/\s+/).filter(Boolean);
  if (!words.length) return text;
  const pattern = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const parts = text.split(new RegExp(`(${pattern})`, "iu"));
  const rest = parts.splice(2 * MOST_MARKS).join("");
  return [parts.map((part, n) => (n % 2 ? h("mark", part) : part)), rest];
}
