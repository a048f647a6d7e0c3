// Shows the jobs over recent runs: a chart of the failures and of each metric, and the metrics that have moved.
// The page judges nothing itself: a change is one that `tipc compare` names.

const MOST_RUNS = 60;
const FIRST_TRENDS = 7;
const FIRST_MOVES = 6;

async function showTrends(jobs) {
  const past = await pastResults();
  const allSeries = jobs.flatMap((job) => (job.allSeries ??= measuredSeries(job, past)));
  const failures = failureTile(jobs, past);
  if (!failures) return replace(byId("trends"), faint("None of these jobs has an earlier result."));
  allSeries.sort((one, other) => (one.name === RUN_TIME) - (other.name === RUN_TIME));
  const measures = grouped(allSeries, (series) => series.measure);
  const chosen = measures.get(view.get("trend"));
  const rank = (series) => series.move?.rank ?? report.moves.length;
  const rows = (chosen ?? allSeries).filter((series) => series.move || (chosen && series.now));
  rows.sort((one, other) => rank(one) - rank(other));
  const tiles = element("div", { class: "tiles" }, failures);
  const drops = [...measures].flatMap(([measure, own]) => {
    const worse = own.filter(({ move, now }) => now && move?.kind === "worse");
    return own.length > 1 && worse.length ? () => worseTile(measure, worse, past) : [];
  });
  const wholes = [...measures].map((pair) => () => measureTile(...pair, past));
  const more = paged(tiles, [...drops, ...wholes], FIRST_TRENDS, (draw) => draw());
  const head = headings("job", "metric", "recent runs");
  fill(
    head.firstChild,
    {},
    ["before", "now", "change"].map((title) => element("th", { class: "number" }, title)),
  );
  replace(
    byId("trends"),
    tiles,
    more,
    faint("The line is the median of the jobs, and the band holds them all. Click a blue chart to list its jobs."),
    rows.length > 0 && [
      element("h3", {}, chosen ? view.get("trend") : "Moved by more than their noise"),
      pagedTable({ id: "moves", class: "list stacked" }, head, rows, FIRST_MOVES, moveRow),
    ],
  );
}

/** Returns the values over time of each of the job's metrics that has a history. `now` is this run's point. */
function measuredSeries(job, past) {
  return seriesOf(job, past).flatMap(({ name, points }) => {
    // A failure ends early and a retry takes twice as long, which says nothing about speed.
    if (name === RUN_TIME) points = points.filter((point) => point.outcome === "passed");
    const now = points.find((point) => point.run === past.runs.length - 1);
    if (points.every((point) => point === now)) return [];
    const move = job.moves?.find((move) => move.name === name);
    return { job, name, measure: `${job.step}: ${name}`, points, now, move };
  });
}

const latestRuns = (byRun) => [...byRun].sort(([one], [other]) => one - other).slice(-MOST_RUNS);

function failureTile(jobs, past) {
  const counts = new Map();
  for (const { runs, outcomes } of jobs.map((job) => past.jobs[job.place])) {
    runs.forEach((run, place) => {
      if (!counts.has(run)) counts.set(run, { passed: 0, flaky: 0, failed: 0, timeout: 0, blocked: 0 });
      counts.get(run)[PAST_OUTCOMES[outcomes[place]]]++;
    });
  }
  if (![...counts.keys()].some((run) => run < past.runs.length - 1)) return null;
  const points = latestRuns(counts).map(([run, count]) => {
    const tip = Object.entries(count)
      .flatMap(([outcome, size]) => (size ? `${number(size)} ${outcome}` : []))
      .join(", ");
    return { run, value: count.failed + count.timeout, low: 0, tip };
  });
  const chart = runChart(points, past, (value) => (Number.isInteger(value) ? number(value) : ""), [0, 1]);
  return element("div", { class: "trend failed" }, element("h3", {}, "failures"), chart);
}

/** Returns the median, the lowest and the highest of the jobs' values in each run. */
function spreadByRun(allSeries) {
  const byRun = grouped(
    allSeries.flatMap((series) => series.points),
    (point) => point.run,
  );
  return latestRuns(byRun).map(([run, own]) => {
    const values = own.map((point) => point.value);
    const [low, high] = [smallest(values), largest(values)];
    const [from, to] = [low, high].map((value) => pointText(own[values.indexOf(value)]));
    const tip = `${counted(own.length, "job")}: ${from === to ? from : `from ${from} to ${to}`}`;
    return { run, value: median(values), low, high, tip };
  });
}

/** Draws a chart of just the jobs that got worse, since a chart of all jobs could hide their drop. */
function worseTile(measure, allSeries, past) {
  const points = spreadByRun(allSeries).map(({ run, value, tip }) => ({ run, value, tip }));
  const which = allSeries.length > 1 ? `median of the ${number(allSeries.length)} jobs` : "the job";
  const heading = element("h3", {}, measure, " ", element("span", {}, `${which} that got worse`));
  return element("div", { class: "trend failed drop" }, heading, seriesChart(allSeries[0].name, points, past));
}

function measureTile(measure, allSeries, past) {
  const points = spreadByRun(allSeries);
  const attributes = { class: "trend", "aria-pressed": view.get("trend") === measure, "data-key": measure };
  const chart = seriesChart(allSeries[0].name, points, past);
  return button(
    { ...attributes, click: () => flip("trend", measure) },
    element("h3", {}, measure),
    fill(chart, { role: "img", "aria-label": `List the jobs by ${measure}` }, []),
  );
}

function moveRow({ job, name, points, now, move }) {
  const { share } = scaleOf(
    points.map((point) => point.value),
    20,
  );
  const places = points.map(({ value }, place) => [place / (points.length - 1 || 1), 1 - share(value)]);
  const last = shape("circle", { cx: "100%", cy: at(places.at(-1)[1]), r: 2.5 });
  const figure = (title, text) => element("td", { class: "number", "data-title": title }, text);
  return element(
    "tr",
    { "data-job": job.place },
    element("td", { class: "column-job" }, dot(job.outcome), jobLink(job, idText(job))),
    element("td", {}, name),
    element("td", {}, shape("svg", { class: "spark" }, path("polyline", places), last)),
    figure("before", move?.before),
    figure("now", move?.now ?? pointText(now)),
    figure("change", move && [moveTag(move.kind), move.percent]),
  );
}
