// The frame around the views, and the loop that keeps them live.

import { composer, write } from "./compose.js";
import { h, patch } from "./dom.js";
import { call, enter, gather } from "./node.js";
import { banner, empty, icon, sentence } from "./parts.js";
import { inTeam, page, redraw, refresh, state } from "./state.js";
import * as agents from "./views/agents.js";
import * as jobs from "./views/jobs.js";
import * as mail from "./views/mail.js";
import * as overview from "./views/overview.js";
import * as work from "./views/work.js";

/** A view has a `title`, `load()` that asks the node, and `draw(loaded)`. */
const VIEWS = { overview, agents, mail, work, jobs };
const THEMES = ["auto", "light", "dark"];
const THEME = "teammesh.theme";
// However busy the node is, a page rests between refreshes: this long, and longer after a slow one.
const REST_MS = 300;
const REST_FACTOR = 4;
const LONGEST_REST_MS = 2000;

const loaded = {};
let loading = null;
let stale = false;

function draw() {
  const shut = state.trouble && (!state.status || state.trouble.code === "unauthorized");
  const title = state.status && `${VIEWS[state.view].title} · ${state.status.device}`;
  document.title = [!shut && title, "teammesh"].filter(Boolean).join(" · ");
  document.documentElement.dataset.theme = theme();
  patch(document.getElementById("page"), shut ? [gate()] : state.status ? frame() : []);
}

const gate = () => h("main.gate", empty("lock", "The dashboard is closed", state.trouble.message));

function frame() {
  const view = VIEWS[state.view];
  const { toast, trouble } = state;
  return [
    sidebar(),
    h(
      "main",
      { key: state.view, class: state.view },
      h(
        "header",
        h("h1", { tabindex: -1 }, view.title),
        state.teams.length > 1 && teamPicker(),
        h("button.primary", { onclick: () => write() }, icon("write"), "New message"),
      ),
      trouble && banner("bad", sentence(trouble.message)),
      state.view in loaded && view.draw(loaded[state.view]),
    ),
    composer(),
    h(
      "div.toasts",
      { role: "status" },
      toast && h("p", { class: toast.failed && "bad" }, sentence(toast.text)),
    ),
  ];
}

function sidebar() {
  const { mesh, device, version } = state.status;
  const conflicts = state.conflicts.filter(inTeam).length;
  const link = ([name, view], n) =>
    h(
      "a",
      {
        href: `#${name}`,
        "aria-current": name === state.view && "page",
        "aria-keyshortcuts": n + 1,
      },
      icon(name),
      h("span", view.title),
      name === "work" && conflicts > 0 && h("b", { title: "Open conflicts" }, conflicts),
      h("kbd", { "aria-hidden": "true" }, n + 1),
    );
  return h(
    "aside",
    h(
      "div.brand",
      h("img", { src: "logo.svg", alt: "" }),
      h("div", h("bdi.mesh", mesh?.name ?? "teammesh"), h("small", "on ", h("bdi", device))),
    ),
    h("nav", { "aria-label": "Views" }, Object.entries(VIEWS).map(link)),
    h(
      "footer",
      h(
        "span.presence",
        { class: !state.trouble && "online", title: `teammesh ${version}` },
        state.trouble ? "Not live" : "Live",
      ),
      h("button.quiet", { onclick: nextTheme }, `Theme: ${theme()}`),
    ),
  );
}

function teamPicker() {
  const onchange = ({ target }) => {
    state.team = target.value;
    refresh();
  };
  return h(
    "select",
    { "aria-label": "Team", value: state.team, onchange },
    h("option", { value: "" }, "All teams"),
    state.teams.map(({ name, shared }) =>
      h(
        "option",
        { key: name, value: name },
        shared || !state.status.mesh ? name : `${name} (local)`,
      ),
    ),
  );
}

const theme = () => localStorage.getItem(THEME) ?? THEMES[0];

function nextTheme() {
  localStorage.setItem(THEME, THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  redraw();
}

/** One load runs at a time. Whoever asks meanwhile gets one more after it. */
function load() {
  stale = true;
  loading ??= (async () => {
    while (stale) {
      stale = false;
      state.trouble = await loadOnce().then(
        () => null,
        (error) => error,
      );
      draw();
    }
    loading = null;
  })();
  return loading;
}

async function loadOnce() {
  const name = state.view;
  const [status, shared, own] = await Promise.all([
    call("node_status"),
    gather(["draw_mesh", "list_agents", "summarise_teams", "list_conflicts"]),
    VIEWS[name].load(),
  ]);
  Object.assign(state, shared, { status });
  if (!state.teams.some((team) => team.name === state.team)) state.team = "";
  loaded[name] = own;
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const event = (target, name) =>
  new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));

async function stayLive() {
  for (let mark = null; ;) {
    // A page that nobody sees, or that is shut out, asks nothing of the node.
    while (document.hidden) await event(document, "visibilitychange");
    if (state.trouble?.code === "unauthorized") await event(page, "refresh");
    ({ mark } = await call("await_change", { mark }).catch(() => ({ mark: null })));
    const began = performance.now();
    await load();
    const rest = REST_MS + REST_FACTOR * (performance.now() - began);
    await pause(state.trouble ? LONGEST_REST_MS : Math.min(rest, LONGEST_REST_MS));
  }
}

/** Follow the address. A link's code leaves it at once, and so stays out of the history. */
async function follow() {
  const code = location.hash.match(/^#code=(.*)/)?.[1];
  if (code !== undefined) {
    history.replaceState(null, "", "#overview");
    state.trouble = await enter(code).then(
      () => null,
      (error) => error,
    );
    if (state.trouble) return draw();
  }
  const [name, ...choice] = location.hash.slice(1).split("/");
  const before = state.view;
  state.view = Object.hasOwn(VIEWS, name) ? name : "overview";
  state.choice = choice.join("/");
  draw();
  if (state.view !== before) document.querySelector("h1")?.focus();
  refresh();
}

async function shortcut(press) {
  const typing = press.target.closest("input, textarea, select, dialog");
  if (typing || press.ctrlKey || press.metaKey || press.altKey || !state.status) return;
  const numbered = Object.keys(VIEWS)[press.key - 1];
  if (!numbered && !["c", "/"].includes(press.key)) return;
  press.preventDefault();
  if (numbered) location.hash = numbered;
  else if (press.key === "c") write();
  else {
    if (state.view !== "mail") history.pushState(null, "", "#mail");
    loaded.mail ??= { conversations: [] };
    await follow();
    document.querySelector("input[type=search]").focus();
  }
}

page.addEventListener("redraw", draw);
page.addEventListener("refresh", load);
addEventListener("hashchange", follow);
addEventListener("keydown", shortcut);
addEventListener("storage", refresh); // another tab has been let in, or has changed the theme
await follow();
stayLive();
