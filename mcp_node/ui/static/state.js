// What the page knows, and how a view asks for it to be drawn or loaded again.

export const state = {
  /** From the address: `#mail/SOMETHING` is the view `mail` with a `choice`. */
  view: "overview",
  choice: "",
  /** The team that the page is narrowed to, or "" for all. */
  team: "",
  /** What every view needs, as the node last gave it. */
  status: null,
  person: "",
  devices: [],
  links: [],
  agents: [],
  teams: [],
  conflicts: [],
  /** Why the last refresh failed. */
  trouble: null,
  toast: null,
};

export const page = new EventTarget();
export const redraw = () => page.dispatchEvent(new Event("redraw"));
export const refresh = () => page.dispatchEvent(new Event("refresh"));

export const sameName = (one, other) => one.toLowerCase() === other.toLowerCase();
export const inTeam = (item) => !state.team || sameName(item.team, state.team);
export const isPerson = (address) => sameName(address, `${state.person}:${state.status.device}`);

const TOAST_MS = 5000;

/** Do what a button asks, and say how it went. */
export async function act(work, success) {
  const toast = await work.then(
    () => ({ text: success }),
    (error) => ({ text: error.message, failed: true }),
  );
  state.toast = toast;
  setTimeout(() => {
    if (state.toast === toast) state.toast = null;
    redraw();
  }, TOAST_MS);
  redraw();
  refresh();
}
