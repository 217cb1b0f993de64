// The mesh at a glance: what is wrong, who is linked, and what has just happened.

import { h } from "../dom.js";
import { call } from "../node.js";
import { address, badge, banner, empty, moment, panel, sentence, table } from "../parts.js";
import { inTeam, state } from "../state.js";
import { picture } from "./picture.js";

export const title = "Overview";

const ENTRIES_SHOWN = 8;
const JOBS_COUNTED = 20;
const LEADING_ID = /^[a-z]-[0-9a-f]+: /;

export async function load() {
  const [log, tasks, jobs] = await Promise.all([
    call("read_log", { limit: state.team ? 100 : ENTRIES_SHOWN }),
    call("list_tasks", { finished: 0 }),
    call("list_jobs", { limit: JOBS_COUNTED }),
  ]);
  return { ...log, ...tasks, ...jobs };
}

export function draw({ entries, tasks, jobs }) {
  const { problems, pending = [], mesh } = state.status;
  const agents = state.agents.filter(inTeam);
  const open = tasks.filter(inTeam);
  const having = (items, status) => items.filter((item) => item.status === status).length;
  const online = (items) => items.filter((item) => item.online).length;
  const ours = jobs.filter(inTeam);
  return [
    problems.map(({ code, message }) => banner("warn", h("code", code), " ", sentence(message))),
    pending.map(({ name }) =>
      banner(
        "busy",
        h("bdi", name),
        sentence(" asks to join. Run `mesh approve` to see who it is."),
      ),
    ),
    h(
      "div.figures",
      figure(null, "Devices online", online(state.devices), `of ${state.devices.length}`),
      figure("#agents", "Agents online", online(agents), `of ${agents.length}`),
      figure("#work", "Open tasks", open.length, aside(having(open, "claimed"), "in progress")),
      figure(
        "#jobs",
        "Jobs running",
        having(ours, "running"),
        aside(having(ours, "blocked"), "blocked"),
      ),
    ),
    h(
      "div.pair",
      panel(
        "Mesh",
        picture(state.devices, state.links, agents),
        !mesh &&
          h(
            "p.advice",
            sentence(
              "This device is in no mesh yet. Found one with `mesh init NAME`, or `mesh join CODE`.",
            ),
          ),
        mesh &&
          state.devices.length === 1 &&
          h(
            "p.advice",
            sentence("Nobody else is here yet. `mesh invite` makes a code for a teammate."),
          ),
      ),
      panel("Recent activity", activity(entries.filter(inTeam).slice(-ENTRIES_SHOWN).reverse())),
    ),
    panel(
      "Devices",
      table(
        ["Device", "State", "Reached", "Agents", "Key"],
        state.devices.map((d) => row(d, agents)),
      ),
    ),
  ];
}

const aside = (number, words) => number > 0 && `${number} ${words}`;

const figure = (href, label, number, remark) =>
  h(
    href ? "a.figure" : "div.figure",
    { href },
    h("span", label),
    h("p", h("b", number), h("small", remark)),
  );

function activity(entries) {
  if (!entries.length)
    return empty(
      "mail",
      "Nothing has happened yet",
      "Mail, tasks and leases show here as they happen.",
    );
  const item = ({ id, at, actor, action, text }) =>
    h(
      "li",
      { key: id },
      h("div", address(actor), h("span.action", action.replaceAll("_", " ")), moment(at)),
      h("p.one-line", { title: text }, text.replace(LEADING_ID, "")),
    );
  return h("ol.activity", entries.map(item));
}

function row({ name, key, admin, here, online, via }, agents) {
  const reached = here
    ? "this device"
    : !online
      ? "its mail waits"
      : via
        ? ["through ", h("bdi", via)]
        : "directly";
  return [
    [h("bdi.name", name), " ", admin && badge("admin")],
    h("span.presence", { class: online && "online" }, online ? "online" : "offline"),
    reached,
    agents.filter(({ device }) => device === name).length,
    h("span.key", key),
  ];
}
