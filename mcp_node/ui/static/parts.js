// Small pieces that several views share.

import { h } from "./dom.js";
import { state } from "./state.js";

const ICONS = {
  overview:
    "M12 3a2.5 2.5 0 1 0 .01 0M5 16a2.5 2.5 0 1 0 .01 0M19 16a2.5 2.5 0 1 0 .01 0M10.8 7.8l-4.6 8.4M13.2 7.8l4.6 8.4M7.5 18.5h9",
  agents:
    "M6 8h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2v-8a2 2 0 0 1 2-2zM12 8V4M9 13v2M15 13v2",
  mail: "M5 5h14a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2zM3.5 7l8.5 6 8.5-6",
  work: "M6 4h12a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2zM8.5 8v6M12 8v3M15.5 8v8",
  jobs: "M5 5h14a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2zM7.5 9.5l3 2.5-3 2.5M13 15h4",
  search: "M11 4a7 7 0 1 0 .01 0M16 16l4.5 4.5",
  write: "M4 20l1-4L16.5 4.5l3 3L8 19zM14.5 6.5l3 3",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.01",
  lock: "M7 11h10a1 1 0 0 1 1 1v7a1 1 0 0 1-1 1H7a1 1 0 0 1-1-1v-7a1 1 0 0 1 1-1zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  arrow: "M5 12h14M14 7l5 5-5 5",
};

const TONES = {
  good: "online read acknowledged completed firm",
  busy: "running claimed delivered",
  warn: "provisional blocked queued carried interrupted abandoned muted late",
  bad: "failed expired urgent",
};

const HUES = 6;
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
];

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

export function badge(word, title) {
  const tone = Object.keys(TONES).find((name) => TONES[name].split(" ").includes(word));
  return h("span.badge", { class: tone, title }, word);
}

export const teamTag = ({ team }) => !state.team && state.teams.length > 1 && h("bdi.badge", team);

export const chips = (texts) =>
  texts.length > 0 &&
  h(
    "div.chips",
    texts.map((text) => h("code", text)),
  );

export const count = (number, noun) =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** `name:device`. Each part is isolated, so that right-to-left text cannot swap them. */
export function address(text) {
  const [name, device] = text.split(":");
  return h("span.address", h("bdi", name), device && h("span.device", ":", h("bdi", device)));
}

export function avatar(text) {
  const hue =
    [...text].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0) % HUES;
  const initial = text.match(/[\p{L}\p{N}]/u)?.[0] ?? "·";
  return h("span.avatar", { class: `hue${hue}`, "aria-hidden": "true" }, initial.toUpperCase());
}

export function moment(iso) {
  const date = new Date(iso);
  const seconds = (Date.now() - date) / 1000;
  const [unit, size] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  const amount = `${Math.floor(Math.abs(seconds) / size)}${unit}`;
  const text = !unit ? "now" : seconds > 0 ? `${amount} ago` : `in ${amount}`;
  return h("time", { datetime: iso, title: date.toLocaleString() }, text);
}

/** The node's own sentences, which put commands in backticks. */
export const sentence = (text) =>
  text.split("`").map((part, n) => (n % 2 ? h("code", part) : part));

export const empty = (symbol, title, advice) =>
  h("div.empty", icon(symbol), h("h3", title), h("p", sentence(advice)));

export const banner = (tone, ...content) =>
  h("div.banner", { class: tone }, icon("warning"), h("div", content));

export const panel = (title, ...content) =>
  h("section.panel", { key: title, "aria-label": title }, h("h2", title), content);

export const table = (headings, rows) =>
  h(
    "div.scrolls",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((text) => h("th", { scope: "col" }, text)),
        ),
      ),
      h(
        "tbody",
        rows.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td", [cell])),
          ),
        ),
      ),
    ),
  );
