// Builds elements. Strings only ever become text nodes and attribute values, never markup.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const replace = (node, ...children) => {
  node.replaceChildren();
  fill(node, {}, children);
};

const faint = (text) => element("p", { class: "faint" }, text);
const dot = (kind) => element("span", { class: `dot ${kind}` });
const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const short = (value) => String(Number(value.toPrecision(6)));
const clipped = (text, most) => (text.length > most ? `${text.slice(0, Math.max(most - 1, 1))}…` : text);

function duration(seconds) {
  if (seconds < 60) return `${Number(seconds.toPrecision(3))} s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** Each axis of the jobs, with the rank of each value in order of appearance. */
function axesOf(jobs) {
  const axes = new Map();
  for (const job of jobs) {
    for (const [axis, value] of job.params) {
      if (!axes.has(axis)) axes.set(axis, new Map());
      const ranks = axes.get(axis);
      if (!ranks.has(value)) ranks.set(value, ranks.size);
    }
  }
  return axes;
}

/** A drop-down list. Options go by position, as any text may be a value, the empty one too. */
function chooser(label, texts, chosen, choose) {
  const options = texts.map((text, place) => element("option", { value: place }, text));
  const select = element("select", { "aria-label": label, change: () => choose(select.selectedIndex) }, options);
  select.selectedIndex = chosen;
  return select;
}
