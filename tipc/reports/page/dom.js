// Builds elements. Strings only ever become text nodes and attribute values, never markup.

const byId = (id) => document.getElementById(id);

/** Sets a node's attributes and children. A function, as in `{ click }`, is a listener. Skips falsy children. */
function fill(node, attributes, children) {
  for (const name in attributes) {
    const value = attributes[name];
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children) {
    if (Array.isArray(child)) fill(node, {}, child);
    else if (child) node.append(child);
  }
  return node;
}

const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces the children. Any focus inside moves to the new element with the same `data-key`, or to the section. */
function replace(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement;
  node.replaceChildren();
  fill(node, {}, children);
  if (!focused) return;
  const heir = [...node.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === focused.dataset.key);
  (heir ?? node.closest("[tabindex]"))?.focus({ preventScroll: true });
}

const faint = (text) => element("p", { class: "faint" }, text);
const dot = (kind) => element("span", { class: `dot ${kind}` });
const button = (attributes, ...children) => element("button", { type: "button", ...attributes }, children);
const headings = (...texts) =>
  element(
    "thead",
    {},
    element(
      "tr",
      {},
      texts.map((text) => element("th", {}, text)),
    ),
  );
const sideways = (table) => element("div", { class: "sideways" }, table);

/** Builds a drop-down list. Options are identified by position, since any text, even "", may be a value. */
function chooser(label, texts, chosen, choose) {
  const options = texts.map((text, place) => element("option", { value: place }, text));
  const change = () => choose(select.selectedIndex);
  const select = element("select", { "aria-label": label, "data-key": label, change }, options);
  select.selectedIndex = chosen;
  return select;
}

/** Draws the first items into `parent`, and returns a button that adds more. */
function paged(parent, items, first, draw) {
  let shown = 0;
  const add = (most) => {
    fill(parent, {}, items.slice(shown, (shown += most)).map(draw));
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    more.hidden = shown >= items.length;
  };
  const click = () => {
    const last = parent.lastElementChild;
    add(Math.max(2 * shown, 50));
    const next = last.nextElementSibling;
    (next.matches("button") ? next : next.querySelector("a, button"))?.focus();
  };
  const more = button({ class: "more", click });
  add(first);
  return more;
}

function pagedTable(attributes, head, items, first, row) {
  const body = element("tbody");
  const more = paged(body, items, first, row);
  return [sideways(element("table", attributes, head, body)), more];
}
