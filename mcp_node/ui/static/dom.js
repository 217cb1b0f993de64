// Views describe elements with `h`, and `patch` makes the page match with the fewest changes, so
// that focus, selection and scrolling survive a refresh. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/** `h("p.note", {title}, ...children)`. A `key` tells apart the items of a list. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = rest[0]?.constructor === Object && !("selector" in rest[0]);
  const { key, class: more, ...props } = hasProps ? rest.shift() : {};
  props.class = [...classes, more].filter(Boolean).join(" ") || null;
  return { selector, tag, key, props, children: rest };
}

export function patch(parent, children) {
  const wanted = keyed(children);
  const present = new Map();
  for (const node of [...parent.childNodes]) {
    const key = described.get(node)?.key;
    if (wanted.has(key)) present.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = present.get(key) ?? create(parent, child);
    update(node, key, child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Children without a key are known by their selector, and their rank among its like. */
function keyed(children) {
  const found = new Map();
  const ranks = new Map();
  for (const child of children.flat(Infinity)) {
    if (child === null || child === undefined || child === false || child === "") continue;
    const name = `${child.selector ?? ""} ${child.key ?? ""}`;
    ranks.set(name, (ranks.get(name) ?? 0) + 1);
    found.set(`${ranks.get(name)} ${name}`, child);
  }
  return found;
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  const drawn = tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, key, child) {
  const before = described.get(node)?.props ?? {};
  described.set(node, { key, props: child.props });
  if (!child.tag) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  patch(node, child.children);
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name] ?? null;
    if (name === "value") {
      if (node.value !== value) node.value = value;
    } else if (name.startsWith("on")) node[name] = value;
    else if (value === (before[name] ?? null)) continue;
    else if (value === null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
}
