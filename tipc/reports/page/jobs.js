// Draws the list of jobs, which any column can sort.

const FIRST_JOBS = 12;
const MOST_METRIC_COLUMNS = 4;
const METRIC = "metric.";
const NATURAL = new Intl.Collator("en", { numeric: true });

const remark = (job) => job.error ?? job.reused ?? job.reason ?? job.moves?.[0].text ?? job.warnings?.[0];

function remarkCell(job) {
  if (job.blocker) return ["needs ", jobLink(job.blocker, idText(job.blocker))];
  const tags = [
    job.news && newsTag(job.news.kind),
    Object.keys(MOVES)
      .filter((kind) => moveOf(job, kind))
      .map(moveTag),
  ];
  return [tags, clipped(remark(job) ?? "", 160)];
}

/** Lists the columns, each with a `key` for the address, a `value` to sort by and a `show` for its cell. */
function jobColumns(jobs) {
  const numeric = (key, title, value, text) => {
    const show = (job) => value(job) !== undefined && text(value(job), job);
    return { key, title, value, show, isNumber: true };
  };
  const metric = (name) => {
    const value = (job) => job.metrics.get(name);
    return numeric(METRIC + name, name, value, (_, job) => figureOf(job, name));
  };
  // The plotted metric comes first, so that the list can show any of them.
  const isPlotted = (name) => view.get("metric")?.endsWith(`: ${name}`) ?? false;
  const names = metricNames(jobs)
    .sort((one, other) => isPlotted(other) - isPlotted(one))
    .slice(0, MOST_METRIC_COLUMNS);
  return [
    { key: "outcome", title: "outcome", value: (job) => job.severity, show: (job) => [dot(job.outcome), job.outcome] },
    { key: "job", title: "job", value: (job) => job.id, show: (job) => jobLink(job, idText(job)) },
    { key: "reason", title: "reason", value: remark, show: remarkCell },
    ...names.map(metric),
    jobs.some((job) => job.memory) && numeric("memory", "memory", (job) => job.memory, bytes),
    numeric("time", "time", (job) => (job.attempts && !job.reused ? job.seconds : undefined), duration),
  ].filter(Boolean);
}

/** Sorts the jobs by a column. Those without a value come last in either direction. */
function sortedBy(jobs, { value }, sign) {
  const compare = (one, other) => (typeof one === "string" ? NATURAL.compare(one, other) : one - other);
  const order = (one, other) =>
    one == null || other == null ? (one == null) - (other == null) : sign * compare(one, other);
  return worstFirst(jobs).sort((one, other) => order(value(one), value(other)));
}

function showJobs(jobs) {
  if (!jobs.length) return replace(byId("jobs"), faint("No job to show."));
  const columns = jobColumns(jobs);
  const wanted = columns.find(({ key }) => key === view.get("sort")?.replace(/^-/, ""));
  const [sorter, isDescending] = wanted ? [wanted, view.get("sort").startsWith("-")] : [columns[0], false];
  const kind = ({ key, isNumber }) => (isNumber ? "number" : `column-${key}`);
  const heading = (column) => {
    const descends = column === sorter ? !isDescending : column.isNumber;
    const click = () => go({ sort: (descends ? "-" : "") + column.key });
    const order = column !== sorter ? "none" : isDescending ? "descending" : "ascending";
    const sort = button({ class: "link", "data-key": column.key, click }, column.title);
    return element("th", { class: kind(column), "aria-sort": order }, sort);
  };
  const row = (job) =>
    element(
      "tr",
      { "data-job": job.place, class: job.reused ? "stale" : "" },
      columns.map((column) => element("td", { class: kind(column), "data-title": column.title }, column.show(job))),
    );
  const head = element("thead", {}, element("tr", {}, columns.map(heading)));
  const sorted = sortedBy(jobs, sorter, isDescending ? -1 : 1);
  replace(byId("jobs"), pagedTable({ class: "list stacked" }, head, sorted, FIRST_JOBS, row));
}
