// The devices on a ring, with a line for each link. A few are cards that list their agents, and
// more are dots.

import { h } from "../dom.js";
import { count } from "../parts.js";

const [WIDTH, HEIGHT] = [660, 410];
const CARD = { width: 178, head: 48, line: 19 };
// For each number of cards: the ring's two radii, and how far it is lowered to look centred.
const RINGS = {
  2: [170, 0, 0],
  3: [215, 150, 36],
  4: [250, 150, 0],
  5: [235, 155, 14],
  6: [230, 160, 0],
};
const MOST_CARDS = 6;
const MOST_LABELS = 32;
// Past this, only the links of this device are drawn.
const MOST_LINKS = 600;

export function picture(devices, links, agents) {
  const asCards = devices.length <= MOST_CARDS;
  const places = devices.map((_, n) => place(n, devices.length, asCards));
  const line = ([one, other]) => {
    const [a, b] = [places[one], places[other]];
    return h("line.link", {
      class: one * other === 0 && "own",
      x1: a.x,
      y1: a.y,
      x2: b.x,
      y2: b.y,
    });
  };
  const shape = (device, n) =>
    h(
      "g.device",
      {
        key: device.key,
        class: `${device.here ? "here" : ""} ${device.online ? "online" : "offline"}`,
        transform: `translate(${places[n].x} ${places[n].y})`,
      },
      h("title", `${device.name}, ${device.online ? "online" : "offline"}`),
      asCards
        ? card(
            device,
            agents.filter((agent) => agent.device === device.name),
            devices.length > 4 ? 2 : 3,
          )
        : dot(device, places[n], devices.length <= MOST_LABELS),
    );
  const label = `${count(devices.length, "device")} and ${count(links.length, "link")}`;
  return h(
    "svg.picture",
    {
      class: !asCards && "crowded",
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": label,
    },
    h("g", links.filter((link) => links.length <= MOST_LINKS || link.includes(0)).map(line)),
    devices.map(shape),
  );
}

/** This device is the first, on top or just left of it, so that the ring is symmetric. */
function place(n, total, asCards) {
  if (total === 1) return { x: WIDTH / 2, y: HEIGHT / 2, angle: 0 };
  const angle = 2 * Math.PI * ((total % 2 ? n : n - 0.5) / total) - Math.PI / 2;
  const [across, down, lowered] = asCards ? RINGS[total] : [205, 170, 0];
  return {
    x: WIDTH / 2 + across * Math.cos(angle),
    y: HEIGHT / 2 + lowered + down * Math.sin(angle),
    angle,
  };
}

function card(device, agents, room) {
  const listed = agents
    .toSorted((a, b) => b.online - a.online)
    .slice(0, agents.length > room ? room - 1 : room);
  const more = agents.length - listed.length;
  const lines = listed.length + (more > 0);
  const height = CARD.head + (lines ? lines * CARD.line + 8 : 4);
  const roles = [
    device.here && "this device",
    device.admin && "admin",
    !device.online && "offline",
  ];
  const y = (n) => CARD.head + 12 + n * CARD.line;
  return h(
    "g",
    { transform: `translate(${-CARD.width / 2} ${-height / 2})` },
    h("rect", { width: CARD.width, height, rx: 12 }),
    h("circle.lamp", { class: device.online && "lit", cx: CARD.width - 17, cy: 18, r: 4.5 }),
    // An inner drawing clips what is in it, such as a name of wide letters.
    h(
      "svg",
      { width: CARD.width - 26, height },
      h("text.name", { x: 14, y: 23 }, shortened(device.name, 17)),
      h("text.aside", { x: 14, y: 39 }, roles.filter(Boolean).join(" · ") || "member"),
      listed.map((agent, n) => [
        h("circle.lamp", { class: agent.online && "lit", cx: 17, cy: y(n) - 4, r: 3 }),
        h("text", { x: 27, y: y(n) }, shortened(agent.name, 18)),
      ]),
      more > 0 && h("text.aside", { x: 27, y: y(listed.length) }, `and ${more} more`),
    ),
  );
}

function dot(device, { angle }, labelled) {
  const [x, y] = [Math.cos(angle), Math.sin(angle)];
  const anchor = Math.abs(x) < 0.05 ? "middle" : x > 0 ? "start" : "end";
  return [
    h("circle.lamp", { class: device.online && "lit", r: labelled || device.here ? 7 : 3 }),
    (labelled || device.here) &&
      h("text", { x: 14 * x, y: 18 * y + 4, "text-anchor": anchor }, shortened(device.name, 15)),
  ];
}

function shortened(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}
