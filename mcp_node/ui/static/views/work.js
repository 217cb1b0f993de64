// The task board, with the leases, plans and conflicts around it.

import { h } from "../dom.js";
import { gather } from "../node.js";
import {
  address,
  avatar,
  badge,
  banner,
  chips,
  empty,
  moment,
  panel,
  table,
  teamTag,
} from "../parts.js";
import { inTeam, state } from "../state.js";

export const title = "Work";

const COLUMNS = {
  waiting: "Waiting",
  ready: "Ready",
  claimed: "In progress",
  finished: "Finished",
};
const CARDS_SHOWN = 50;
// `first` is whose lease, claim or plan stands, and `second` is who ran into it.
const STORIES = {
  lease: (first, second, what) => [first, " and ", second, " were both granted ", what],
  claim: (first, second) => [first, " and ", second, " both claimed one task"],
  change: (first, second, what) => [second, " changed ", what, ", which ", first, " holds"],
  plan: (first, second, what) => [first, " and ", second, " both plan to change ", what],
};

export const load = () => gather(["list_tasks", "list_leases", "list_plans"]);

export function draw(loaded) {
  const [tasks, leases, plans] = [loaded.tasks, loaded.leases, loaded.plans].map((items) =>
    items.filter(inTeam),
  );
  return [
    state.conflicts.filter(inTeam).map(conflict),
    tasks.length
      ? h(
          "div.board",
          Object.keys(COLUMNS).map((status) => column(status, tasks)),
        )
      : h(
          "section.panel",
          empty(
            "work",
            "No tasks yet",
            "Agents add them with `create_task`, and take them with `claim_task`.",
          ),
        ),
    panel(
      "Leases",
      leases.length
        ? table(["Resources", "Holder", "Kind", "Grant", "Ends"], leases.map(lease))
        : h("p.advice", "Nobody holds a file, component, API or database."),
    ),
    plans.length > 0 && panel("Plans", table(["Author", "Plan", "Touches"], plans.map(plan))),
  ];
}

function conflict({ cause, agents, resources, team }) {
  return banner(
    "bad",
    h("b", "Conflict "),
    STORIES[cause](...agents.map(address), chips(resources)),
    teamTag({ team }),
  );
}

function column(status, all) {
  const tasks = all.filter((task) => (task.finished_at ? "finished" : task.status) === status);
  return h(
    "section.column",
    { class: status, "aria-label": COLUMNS[status] },
    h("h2", COLUMNS[status], h("small", tasks.length)),
    tasks.slice(0, CARDS_SHOWN).map((task) => card(task, all)),
    tasks.length > CARDS_SHOWN &&
      h("p.advice", `and ${tasks.length - CARDS_SHOWN} more in `, h("code", "mesh tasks")),
  );
}

function card(task, all) {
  const { task_id, priority, progress, waiting_on = [] } = task;
  const who = task.claimed_by ?? task.finished_by;
  const note = task.summary || progress?.summary || task.description;
  const titleOf = (id) => all.find((other) => other.task_id === id)?.title ?? id;
  return h(
    "article.task",
    { key: `${task.team} ${task_id}`, title: task_id },
    h("h3.text", task.title),
    note && h("p.text.clamped", note),
    waiting_on.map((id) => h("p.text.clamped", "After: ", titleOf(id))),
    progress?.blockers.map((blocker) => h("p.text.blocker", "Blocked: ", blocker)),
    h(
      "div.chips",
      teamTag(task),
      Boolean(priority) && badge(`priority ${priority}`),
      task.capabilities?.map((name) => h("bdi.badge", name)),
      task.strength === "provisional" && badge("provisional", "Some devices could not be asked."),
      task.abandoned && badge("abandoned", "Its holder has gone quiet."),
      task.finished_at && task.status !== "completed" && badge(task.status),
    ),
    who &&
      h(
        "footer",
        avatar(who),
        h("span.one-line", address(who)),
        task.finished_at && moment(task.finished_at),
      ),
  );
}

const lease = ({ resources, holder, shared, strength, unreachable, expires_at, team }) => [
  chips(resources),
  [address(holder), " ", teamTag({ team })],
  shared ? "shared" : "exclusive",
  [
    badge(strength),
    unreachable.length > 0 && h("small", " not asked: ", h("bdi", unreachable.join(", "))),
  ],
  expires_at && moment(expires_at),
];

const plan = ({ author, summary, resources }) => [
  address(author),
  h("p.text", summary),
  chips(resources),
];
