// For each step, a table with a line for each reference, and its variants beside it.

const FIRST_REFERENCES = 5;
const MOST_VARIANTS = 16; // columns

/** The values that set a job apart from another, as in `precision=int8`. */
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

function variantTable([step, variants]) {
  const labels = new Map(variants.map((job) => [job, differing(job, job.reference)]));
  const all = [...new Set(labels.values())];
  const columns = all.slice(0, MOST_VARIANTS);
  const names = metricNames(variants);
  const references = new Set(variants.map((job) => job.reference));
  const shared = [...axesOf(references)].filter(([, values]) => values.size === 1);
  const isShared = ([axis]) => shared.some(([other]) => other === axis);
  const [first] = references;
  const lines = (texts) => texts.map((text) => element("div", {}, text));
  const values = (job, text) => {
    const texts = names.map((name) => (job.metrics.has(name) ? text(job, name) : "–"));
    const outcome = element("div", { class: "faint" }, dot(job.outcome), job.outcome);
    return element("td", { class: `value ${job.outcome}` }, jobLink(job, outcome, lines(texts)));
  };
  const row = ([reference, own]) => {
    const byLabel = new Map(own.map((job) => [labels.get(job), job]));
    const variant = (job) => (job ? values(job, metricText) : element("td"));
    const name = [...reference.params].filter((pair) => !isShared(pair)).map((pair) => `${pair.join("=")} `);
    return element(
      "tr",
      {},
      element("td", { class: "id" }, name),
      element("td", { class: "value faint" }, lines(names)),
      values(reference, (job, name) => rounded(job.metrics.get(name))),
      columns.map((label) => variant(byLabel.get(label))),
    );
  };
  const isVaried = ([axis]) => variants.some((job) => job.params.get(axis) !== job.reference.params.get(axis));
  const common = (test) =>
    [...first.params].filter((pair) => isShared(pair) && test(pair)).map((pair) => pair.join("="));
  const head = headings("", "", ["reference", ...common(isVaried)].join(" "), ...columns);
  const about = [counted(variants.length, "variant"), ...common((pair) => !isVaried(pair))];
  const rows = [...grouped(worstFirst(variants), (job) => job.reference)];
  return [
    element("h3", {}, step, " ", element("span", {}, about.join(" · "))),
    pagedTable({ class: "list", style: `--columns: ${columns.length + 1}` }, head, rows, FIRST_REFERENCES, row),
    all.length > columns.length && faint(`The first ${MOST_VARIANTS} kinds of variant. Filter to see the others.`),
  ];
}
