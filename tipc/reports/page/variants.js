// Draws a table for each step, with a row for each reference job and its variants beside it.

const FIRST_REFERENCES = 5;
const MOST_VARIANTS = 16;

/** Names the values that set a job apart from another, as in `precision=int8`. */
const differing = (job, other) =>
  [...job.params]
    .filter(([axis, value]) => other.params.get(axis) !== value)
    .map((pair) => pair.join("="))
    .join(" ");

function showVariants(jobs) {
  const steps = grouped(
    jobs.filter((job) => job.reference),
    (job) => job.step,
  );
  replace(byId("variants"), steps.size ? [...steps].map(variantTable) : faint("None of these jobs has a reference."));
}

/** Returns how far a variant's metric is from its reference's, as a share of the reference's. */
function changeOf(job, name) {
  const base = job?.reference.metrics.get(name);
  const share = ((job?.metrics.get(name) ?? NaN) - base) / Math.abs(base);
  return Number.isFinite(share) ? share : null;
}

/** Returns 1 if the address sorts upwards by this key, -1 if downwards, and otherwise 0. */
const directionOf = ({ key }) => (view.get("variants") === key) - (view.get("variants") === `-${key}`);

/** Builds a column's heading, with a sort button for each metric. A third click restores the worst-first order. */
function variantHeading([title, sorters]) {
  const order = (direction) => ["descending", "none", "ascending"][direction + 1];
  const sort = (sorter) => {
    const { key, text } = sorter;
    const click = () => go({ variants: [key, `-${key}`, null][directionOf(sorter) + 1] });
    const kind = `link ${order(directionOf(sorter))}`;
    return button({ class: kind, "data-key": key, "aria-label": `Sort by ${key}`, click }, text);
  };
  const sorted = sorters.find(directionOf);
  const attributes = sorted ? { "aria-sort": order(directionOf(sorted)) } : {};
  return element("th", attributes, title, element("div", { class: "sorters" }, sorters.map(sort)));
}

function variantTable([step, variants]) {
  const labels = new Map(variants.map((job) => [job, differing(job, job.reference)]));
  const all = [...new Set(labels.values())];
  const columns = all.slice(0, MOST_VARIANTS);
  const names = metricNames(variants);
  const references = new Set(variants.map((job) => job.reference));
  const shared = [...axesOf(references)].filter(([, values]) => values.size === 1);
  const isShared = ([axis]) => shared.some(([other]) => other === axis);
  const [first] = references;
  const values = (job, text) => {
    const line = (name) => {
      const kind = job.brokenMetrics?.includes(name) ? "error" : "";
      return element("div", { class: kind }, job.metrics.has(name) ? text(job, name) : "–");
    };
    const outcome = element("div", { class: "faint" }, dot(job.outcome), job.outcome);
    return element("td", { class: `value ${job.outcome}` }, jobLink(job, outcome, names.map(line)));
  };
  const families = grouped(worstFirst(variants), (job) => job.reference);
  const variantOf = (reference, label) => families.get(reference).find((job) => labels.get(job) === label);
  const metricLines = () => names.map((name) => element("div", {}, name));
  const row = (reference) => {
    const variant = (job) => (job ? values(job, metricText) : element("td"));
    const name = [...reference.params].filter((pair) => !isShared(pair)).map((pair) => `${pair.join("=")} `);
    return element(
      "tr",
      {},
      element("td", { class: "id" }, name),
      element("td", { class: "value faint" }, metricLines()),
      values(reference, figureOf),
      columns.map((label) => variant(variantOf(reference, label))),
    );
  };
  const isVaried = ([axis]) => variants.some((job) => job.params.get(axis) !== job.reference.params.get(axis));
  const common = (test) =>
    [...first.params].filter((pair) => isShared(pair) && test(pair)).map((pair) => pair.join("="));
  const byMetric = (column, value) =>
    names.map((name) => ({ key: `${column}: ${name}`, text: name, value: (reference) => value(reference, name) }));
  const byChange = (label) => byMetric(label, (reference, name) => changeOf(variantOf(reference, label), name));
  const titles = [
    ["", [{ key: "job", text: "job", value: (reference) => reference.id }]],
    ["metric", []],
    [["reference", ...common(isVaried)].join(" "), byMetric("reference", (job, name) => job.metrics.get(name))],
    ...columns.map((label) => [label, byChange(label)]),
  ];
  const head = element("thead", {}, element("tr", {}, titles.map(variantHeading)));
  const about = [counted(variants.length, "variant"), ...common((pair) => !isVaried(pair))];
  const sorter = titles.flatMap(([, sorters]) => sorters).find(directionOf);
  const rows = sorter ? sortedBy([...families.keys()], sorter, directionOf(sorter)) : [...families.keys()];
  return [
    element("h3", {}, step, " ", element("span", {}, about.join(" · "))),
    pagedTable({ class: "list", style: `--columns: ${columns.length + 1}` }, head, rows, FIRST_REFERENCES, row),
    all.length > columns.length && faint(`The first ${MOST_VARIANTS} kinds of variant. Filter to see the others.`),
  ];
}
