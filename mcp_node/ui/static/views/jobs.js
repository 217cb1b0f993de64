// The jobs that run on this device or were asked for from it.

import { h } from "../dom.js";
import { call } from "../node.js";
import { address, badge, banner, empty, moment } from "../parts.js";
import { act, inTeam, redraw, state } from "../state.js";

export const title = "Jobs";

const UNFINISHED = ["queued", "running", "blocked"];
const JOBS_SHOWN = 50;
const EVENTS_SHOWN = 200;

let journal = { id: null, events: [] };
let confirming = null;

export async function load() {
  const jobs = (await call("list_jobs", { limit: JOBS_SHOWN })).jobs.filter(inTeam);
  // With no choice made, the job that is shown stays the same while others come and go.
  const chosen = jobs.find(({ job_id }) => job_id === (state.choice || journal.id)) ?? jobs[0];
  if (chosen?.job_id !== journal.id) journal = { id: chosen?.job_id, events: [] };
  for (let more = Boolean(chosen); more;) {
    const read = await call("read_job", {
      job_id: journal.id,
      after: journal.events.at(-1)?.event_id,
    });
    journal.events = [...journal.events, ...read.events].slice(-EVENTS_SHOWN);
    more = read.has_more;
  }
  return { jobs, chosen, events: journal.events };
}

export function draw({ jobs, chosen, events }) {
  if (!chosen) {
    const advice =
      "An agent starts one with `dispatch_job` or `ask_agent`, here or on a device that allows it.";
    return h("section.panel", empty("jobs", "No jobs yet", advice));
  }
  const item = (job) =>
    h(
      "a",
      { key: job.job_id, href: `#jobs/${job.job_id}`, "aria-current": job === chosen && "true" },
      h("div.line", badge(job.status), moment(job.created_at)),
      h("b.one-line", job.task.slice(0, 200)),
      h("small.one-line", h("bdi", job.agent), " on ", h("bdi", job.device)),
    );
  return h(
    "div.split",
    h("nav.panel.choices", { "aria-label": "Jobs" }, jobs.map(item)),
    detail(chosen, events),
  );
}

function detail(job, events) {
  const facts = {
    "Asked by": address(job.asker),
    Worker: [job.agent, job.model, job.effort].filter(Boolean).join(" · "),
    Device: job.device,
    Folder: job.cwd && h("code", job.cwd),
    Access: job.allow_writes ? "may write" : "read-only",
    Resume: job.resume_command && h("code", job.resume_command),
  };
  const step = ({ event_id, kind, at, text }) =>
    h(
      "li",
      { key: event_id },
      h("time", { datetime: at }, new Date(at).toLocaleTimeString()),
      badge(kind),
      h("p.text.clamped", text),
    );
  return h(
    "section.panel.detail.job",
    { key: job.job_id, "aria-label": "Job" },
    h(
      "header",
      badge(job.status),
      h("span.key", job.job_id),
      UNFINISHED.includes(job.status) && cancelling(job),
    ),
    h("p.text.task-text", job.task),
    job.reason && banner(job.status === "failed" ? "bad" : "warn", h("p.text", job.reason)),
    h(
      "dl",
      Object.entries(facts).map(([label, value]) => value && [h("dt", label), h("dd", value)]),
    ),
    job.answer && [h("h2", "Answer"), h("p.text.brief", job.answer)],
    h("h2", "Events"),
    h("ol.events", events.map(step)),
  );
}

/** Work that is cancelled is lost, so the button asks once more. */
function cancelling({ job_id }) {
  const ask = (id) => {
    confirming = id;
    redraw();
  };
  const cancel = () => {
    confirming = null;
    act(call("cancel_job", { job_id }), "The job is cancelled.");
  };
  const sure = confirming === job_id;
  return h(
    "button",
    {
      class: sure && "danger",
      onclick: sure ? cancel : () => ask(job_id),
      onblur: () => setTimeout(ask, 0, null),
    },
    sure ? "Yes, cancel it" : "Cancel job",
  );
}
