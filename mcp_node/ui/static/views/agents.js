// Every agent, with its own account of its work.

import { write } from "../compose.js";
import { h } from "../dom.js";
import { call, gather } from "../node.js";
import { address, avatar, badge, empty, moment, teamTag } from "../parts.js";
import { act, inTeam, isPerson, sameName, state } from "../state.js";

export const title = "Agents";

const FAR_BEHIND_BYTES = 1_000_000;
const OPENING_CHARACTERS = 320;

// With no address, `mute` only lists.
export const load = () => gather(["list_briefs", "mute"]);

export function draw({ briefs, muted }) {
  const agents = state.agents.filter(inTeam).sort((a, b) => b.online - a.online);
  if (!agents.length) {
    const advice = "Run `mesh install`, start an agent, and tell it: “Register me as backend”.";
    return h("section.panel", empty("agents", "No agents yet", advice));
  }
  const briefOf = (agent) =>
    briefs.find((b) => sameName(b.address, agent.address) && sameName(b.team, agent.team));
  const muteOf = (agent) =>
    muted.find((mute) => [agent.address, `*:${agent.device}`].some((form) => sameName(form, mute)));
  return h(
    "div.cards",
    agents.map((agent) => card(agent, briefOf(agent), muteOf(agent))),
  );
}

/** `muted` is the address under which it is muted, if it is: its own, or `*:device`. */
function card(agent, brief, muted) {
  const { agent_id, online, role, agent_type, model, branch, owner } = agent;
  const you = isPerson(agent.address);
  const facts = {
    Role: role !== "default" && role,
    Model: model,
    Branch: branch,
    Skills: agent.capabilities.join(", "),
    Seen: !online && moment(agent.last_seen_at),
  };
  const toggle = () =>
    muted
      ? act(
          call("mute", { address: muted, muted: false }),
          `Mail from ${muted} wakes agents here again.`,
        )
      : act(
          call("mute", { address: agent.address }),
          `Mail from ${agent.address} still arrives, and wakes nobody here.`,
        );
  return h(
    "article.panel.agent",
    { key: agent_id, "aria-label": agent.address },
    h(
      "header",
      avatar(agent.address),
      h(
        "div",
        h("h2", address(agent.address)),
        h("small", you ? "you" : [h("bdi", agent_type), owner && [" · ", h("bdi", owner)]]),
      ),
      h("span.presence", { class: online && "online" }, online ? "online" : "offline"),
    ),
    h(
      "dl",
      Object.entries(facts).map(([label, value]) => value && [h("dt", label), h("dd", value)]),
    ),
    brief
      ? briefing(brief)
      : h("p.brief.none", you ? "Your mail from here and from the command line." : "No brief yet."),
    h(
      "footer",
      h("div.chips", teamTag(agent), muted && badge("muted")),
      !you && h("button", { onclick: toggle }, muted ? "Unmute" : "Mute"),
      !you && h("button", { onclick: () => write(agent_id) }, "Message"),
    ),
  );
}

function briefing({ brief, updated_at, behind_bytes }) {
  const long = brief.length > OPENING_CHARACTERS;
  return h(
    "div.brief",
    h(
      "small",
      "Brief, ",
      moment(updated_at),
      behind_bytes > FAR_BEHIND_BYTES && ", far behind its conversation",
    ),
    long && h("details", h("summary", "Read all"), h("p.text", brief)),
    h("p.text", long ? `${brief.slice(0, OPENING_CHARACTERS)}…` : brief),
  );
}
