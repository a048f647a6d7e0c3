// The jobs over recent runs: a chart of the failures and of each metric, and the jobs that have moved most.

const MOST_RUNS = 60;
const FIRST_TRENDS = 7;
const FIRST_MOVES = 6;

async function showTrends(jobs) {
  const past = await pastResults();
  const courses = jobs.flatMap((job) => (job.courses ??= measuredCourses(job, past)));
  const failures = failureTile(jobs, past);
  if (!failures) return replace(byId("trends"), faint("None of these jobs has an earlier result."));
  courses.sort((one, other) => (one.name === RUN_TIME) - (other.name === RUN_TIME));
  const measures = grouped(courses, (course) => course.measure);
  const chosen = measures.get(view.get("trend")) ?? courses;
  const moves = chosen.filter((course) => course.now !== undefined);
  moves.sort((one, other) => !one.verdict - !other.verdict || other.surprise - one.surprise);
  const tiles = element("div", { class: "tiles" }, failures);
  const more = paged(tiles, [...measures], FIRST_TRENDS, ([measure, own]) => measureTile(measure, own, past));
  const head = headings("job", "metric", "recent runs");
  fill(
    head.firstChild,
    {},
    ["usual", "now", "change"].map((title) => element("th", { class: "number" }, title)),
  );
  replace(
    byId("trends"),
    tiles,
    more,
    faint("0% is each job's usual value. The line is the median of the jobs, and the band holds them all."),
    moves.length > 0 && [
      element("h3", {}, "Furthest from usual ", element("span", {}, "for how much each job varies")),
      pagedTable({ id: "moves", class: "list stacked" }, head, moves, FIRST_MOVES, moveRow),
    ],
  );
}

/** The job's courses that have an earlier value, each with its `usual` value, and `now` if this run measured it. */
function measuredCourses(job, past) {
  return coursesOf(job, past).flatMap(({ name, points }) => {
    // A failure ends early and a retry takes twice as long, which says nothing about speed.
    if (name === RUN_TIME) points = points.filter((point) => point.outcome === "passed");
    const now = points.at(-1)?.run === past.runs.length - 1 ? points.at(-1).value : undefined;
    const earlier = points.slice(0, now === undefined ? undefined : -1).map((point) => point.value);
    if (!earlier.length) return [];
    const usual = median(earlier);
    // The floor keeps a value that has never varied, or the jitter of a short job, from topping the list.
    const floor = name === RUN_TIME ? 0.05 * usual + 0.1 : 0.001 * Math.abs(usual) + Number.MIN_VALUE;
    const spread = Math.max(median(earlier.map((value) => Math.abs(value - usual))), floor);
    const surprise = Math.abs(now - usual) / spread;
    const verdict = job.moves?.find((move) => move.name === name)?.kind;
    return { job, name, measure: `${job.step}: ${name}`, points, usual, now, surprise, verdict };
  });
}

const latestRuns = (byRun) => [...byRun].sort(([one], [other]) => one - other).slice(-MOST_RUNS);

function failureTile(jobs, past) {
  const counts = new Map();
  for (const { runs, outcomes } of jobs.map((job) => past.jobs[job.place])) {
    runs.forEach((run, place) => {
      if (!counts.has(run)) counts.set(run, { passed: 0, flaky: 0, failed: 0, timeout: 0 });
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

function measureTile(measure, courses, past) {
  const changes = new Map();
  for (const { points, usual } of courses.filter((course) => course.usual)) {
    for (const { run, value } of points) {
      if (!changes.has(run)) changes.set(run, []);
      changes.get(run).push((value - usual) / Math.abs(usual));
    }
  }
  const points = latestRuns(changes).map(([run, shares]) => {
    const [value, low, high] = [median(shares), smallest(shares), largest(shares)];
    const tip = `${counted(shares.length, "job")}: median ${percent(value)}, from ${percent(low)} to ${percent(high)}`;
    return { run, value, low, high, tip };
  });
  const attributes = { class: "trend", "aria-pressed": view.get("trend") === measure, "data-key": measure };
  return button(
    { ...attributes, "aria-label": `List the jobs by ${measure}`, click: () => flip("trend", measure) },
    element("h3", {}, measure),
    points.length ? runChart(points, past, percent) : faint("Usually 0, so there is no change in per cent."),
  );
}

function moveRow({ job, name, points, usual, now, verdict }) {
  const { share } = scaleOf(
    points.map((point) => point.value),
    20,
  );
  const places = points.map(({ value }, place) => [place / (points.length - 1), 1 - share(value)]);
  const last = shape("circle", { cx: "100%", cy: at(places.at(-1)[1]), r: 2.5 });
  const change = now === usual ? "same" : usual ? percent((now - usual) / Math.abs(usual)) : signed(now, 3);
  const figure = (title, text) => element("td", { class: "number", "data-title": title }, text);
  return element(
    "tr",
    { "data-job": job.place },
    element("td", { class: "column-job" }, dot(job.outcome), jobLink(job, idText(job))),
    element("td", {}, name),
    element("td", {}, shape("svg", { class: "spark" }, path("polyline", places), last)),
    figure("usual", rounded(usual)),
    figure("now", rounded(now)),
    figure("change", [verdict && moveTag(verdict), change]),
  );
}
