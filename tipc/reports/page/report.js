// Reads the results that page_data.py wrote, and replaces indexes into the list of jobs with the jobs themselves.

const report = JSON.parse(byId("data").textContent);
const jobAt = (place) => report.jobs[place];
/** These are the ways in which a job's result can compare with its history, the most pressing first. */
const NEWS = {
  new: { tag: "new", heading: "newly failing" },
  first: { tag: "first run", heading: "failing at the first run" },
  flipping: { tag: "often flips", heading: "failing, but often flipping" },
  old: { tag: "old", heading: "still failing" },
  fixed: { tag: "fixed", heading: "fixed" },
};
/** These are the ways in which a metric may have moved by more than its noise. */
const MOVES = { worse: "with a worse metric", moved: "with a metric that moved", better: "with a better metric" };
const NEWS_KINDS = Object.keys(NEWS);

report.jobs.forEach((job, place) => {
  job.place = place;
  job.severity = report.outcomes.indexOf(job.outcome);
  job.params = new Map(job.params);
  job.changes &&= new Map(job.changes.map((text, metric) => [job.metrics[metric][0], text]));
  job.metrics = new Map(job.metrics);
  job.reference = jobAt(job.reference);
  job.blocker = jobAt(job.blocker);
  job.news = report.stories[job.news];
  job.tests &&= job.tests.map(([name, status, seconds, message, details, story]) => {
    return { name: report.testNames[name], status, seconds, message, details, news: report.stories[story] };
  });
});
report.moves.forEach((move, rank) => {
  Object.assign(move, { rank, job: jobAt(move.job) });
  (move.job.moves ??= []).push(move);
});
for (const slowdown of report.slowdowns) slowdown.moves = slowdown.moves.map((rank) => report.moves[rank]);
for (const [place, curves] of report.curves) jobAt(place).curves = curves;
for (const group of report.groups) {
  group.jobs = group.jobs.map(jobAt);
  group.followers = group.followers.map(jobAt);
  group.test = report.testNames[group.test];
}

const ranks = axesOf(report.jobs);
const moveOf = (job, kind) => job.moves?.find((move) => move.kind === kind);
const urgency = (job) => (job.news ? NEWS_KINDS.indexOf(job.news.kind) : NEWS_KINDS.length + !moveOf(job, "worse"));
const worstFirst = (jobs) =>
  [...jobs].sort((one, other) => one.severity - other.severity || urgency(one) - urgency(other));
const metricNames = (jobs) => [...new Set(jobs.flatMap((job) => [...job.metrics.keys()]))];
/** Formats a metric with as many digits as the job printed. */
const figureOf = (job, name) => job.printed?.find(([other]) => other === name)?.[1] ?? rounded(job.metrics.get(name));
/** Formats a metric with its change from the reference job, as in `1520 (1.8x)`. */
const metricText = (job, name) => `${figureOf(job, name)} ${job.changes?.get(name) ?? ""}`.trim();
const failedTests = (job) => job.tests?.filter((test) => test.status === "failed") ?? [];

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Returns each axis of the jobs, with the rank of each value in order of appearance. */
function axesOf(jobs) {
  const axes = new Map();
  for (const job of jobs) {
    job.params.forEach((value, axis) => {
      if (!axes.has(axis)) axes.set(axis, new Map());
      const values = axes.get(axis);
      if (!values.has(value)) values.set(value, values.size);
    });
  }
  return axes;
}
