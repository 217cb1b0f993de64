// The dialog in which a person writes to an agent.

import { h } from "./dom.js";
import { call } from "./node.js";
import { banner, sentence } from "./parts.js";
import { act, inTeam, isPerson, redraw, state } from "./state.js";

const blank = () => ({ to: "", subject: "", body: "", urgent: false, replyTo: null });
let draft = blank();
let failure = null;
// A second try at the same words must not send them twice.
let requestId = null;

const dialog = () => document.querySelector("dialog");

/** Open the dialog, for the agent with the id `to`. Text that was left in it is kept. */
export function write(to, replyTo = null) {
  if (to) draft = { ...draft, to, replyTo };
  failure = requestId = null;
  redraw();
  dialog().showModal();
  dialog()
    .querySelector(draft.to ? "textarea" : "select")
    ?.focus();
}

async function send(event) {
  event.preventDefault();
  const { to, subject, body, urgent, replyTo } = draft;
  const agent = state.agents.find(({ agent_id }) => agent_id === to);
  requestId ??= crypto.randomUUID();
  try {
    if (!agent) throw new Error("That agent has unregistered. Choose another.");
    const message = { body, urgent, subject: subject || null, reply_to: replyTo };
    await call(
      "send_message_by_id",
      { ...message, to_agent_id: to, request_id: requestId },
      agent.team,
    );
    draft = blank();
    dialog().close();
    dialog().querySelector("form").reset();
    act(
      Promise.resolve(),
      `Sent to ${agent.address}.${agent.online ? "" : " It is offline, so the mail waits."}`,
    );
  } catch (error) {
    failure = error.message;
    redraw();
  }
}

function field(name, more = {}) {
  const oninput = ({ target }) => {
    draft[name] = target.type === "checkbox" ? target.checked : target.value;
    if (name === "to") draft.replyTo = null;
    requestId = null;
    redraw();
  };
  return { name, oninput, ...(name !== "urgent" && { value: draft[name] }), ...more };
}

function sendOnControlEnter(press) {
  if (press.key === "Enter" && (press.ctrlKey || press.metaKey))
    press.currentTarget.requestSubmit();
}

export function composer() {
  const agents = state.agents.filter(
    (a) => a.agent_id === draft.to || (inTeam(a) && !isPerson(a.address)),
  );
  const option = ({ agent_id, address, team, online }) =>
    h(
      "option",
      { key: agent_id, value: agent_id },
      `${address} · ${team}${online ? "" : " · offline"}`,
    );
  return h(
    "dialog",
    { "aria-labelledby": "compose-title" },
    h(
      "form",
      { onsubmit: send, onkeydown: sendOnControlEnter },
      h("h2", { id: "compose-title" }, draft.replyTo ? "Reply" : "New message"),
      h(
        "label",
        h("span", "To"),
        h(
          "select",
          field("to", { required: true }),
          h(
            "option",
            { value: "" },
            agents.length ? "Choose an agent" : "No agent has registered yet",
          ),
          agents.map(option),
        ),
      ),
      h(
        "label",
        h("span", "Subject"),
        h("input", field("subject", { placeholder: "Optional", autocomplete: "off" })),
      ),
      h("label", h("span", "Message"), h("textarea", field("body", { rows: 6, required: true }))),
      h(
        "label.check",
        h("input", field("urgent", { type: "checkbox" })),
        "Urgent: the agent reads it before its turn ends",
      ),
      failure && h("div", { role: "alert" }, banner("bad", sentence(failure))),
      h(
        "div.actions",
        h("small", "From ", h("bdi", `${state.person}:${state.status.device}`)),
        h("button", { type: "button", onclick: () => dialog().close() }, "Close"),
        h("button.primary", "Send"),
      ),
    ),
  );
}
