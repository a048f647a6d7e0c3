// Each job's results over recent runs, as page_history.py packed them, and the chart of a value over runs.

const hasHistory = byId("history").hasChildNodes();
const PAST_OUTCOMES = { p: "passed", "~": "flaky", f: "failed", t: "timeout" };
let unpacking = null;

/** Resolves to the `runs` and their `days`, this one last, and for each of the `jobs` its columns of results. */
function pastResults() {
  const unpack = () => {
    const text = atob(byId("history").textContent);
    const packed = new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
    return new Response(new Response(packed).body.pipeThrough(new DecompressionStream("deflate"))).json();
  };
  return (unpacking ??= unpack());
}

/** A job's values of each metric and of its run time. Each has `points`, with the `run`, `value` and `outcome`. */
function coursesOf(job, past) {
  const { runs, outcomes, seconds, metrics } = past.jobs[job.place];
  return [...metrics, [RUN_TIME, seconds]].map(([name, values]) => {
    const points = values.map((value, place) => ({ run: runs[place], value, outcome: PAST_OUTCOMES[outcomes[place]] }));
    return { job, name, points: points.filter((point) => point.value !== null) };
  });
}

const runLabel = (past, run) => past.runs[run] + (run === past.runs.length - 1 ? ", this run" : "");

/** A line through the points, from left to right. A point may have a `low` and a `high` for a band, and a `tip`. */
function runChart(points, past, text, enclosed = []) {
  const extremes = points.flatMap(({ value, low = value, high = value }) => [low, high]);
  const { marks, share } = scaleOf([...extremes, ...enclosed], 3);
  const x = (place) => (place + 0.5) / points.length;
  const y = (value) => 1 - share(value);
  const edge = (side) => points.map((point, place) => [x(place), y(point[side] ?? point.value)]);
  const rules = levelRules(marks, y, text);
  const dots = points.map(({ run, value, outcome = "", tip = text(value) }, place) => {
    const column = { x: at(place / points.length), width: at(1 / points.length), height: "100%" };
    return [
      shape("circle", {
        cx: at(x(place)),
        cy: at(y(value)),
        r: run === past.runs.length - 1 ? 4 : 2.5,
        class: outcome,
      }),
      shape("rect", { ...column, "data-tip": `${runLabel(past, run)}\n${tip}` }),
    ];
  });
  const day = ({ run }) => (run === past.runs.length - 1 ? "this run" : past.days[run].slice(0, 10));
  const ends = [
    points.length > 1 && label(0, "100%", "start", day(points[0]), { dy: 16 }),
    label("100%", "100%", "end", day(points.at(-1)), { dy: 16 }),
  ];
  const band = path("polygon", [...edge("high"), ...edge("low").reverse()]);
  return element(
    "div",
    { class: "course" },
    shape("svg", {}, rules, ends, band, path("polyline", edge("value")), dots),
  );
}

/** For a job's panel: a chart of each of its courses, and the same as a table. */
function historyOfJob(job, past) {
  const { runs, outcomes, seconds, metrics } = past.jobs[job.place];
  if (!runs.some((run) => run < past.runs.length - 1)) return faint("It has no earlier result.");
  const chart = ({ name, points }) =>
    points.length > 0 &&
    element(
      "div",
      {},
      element("h3", {}, name),
      runChart(points, past, (value) => short(value)),
    );
  const row = (place) => {
    const outcome = PAST_OUTCOMES[outcomes[place]];
    const values = metrics.map(([, column]) => (column[place] === null ? "–" : rounded(column[place])));
    const cells = [runLabel(past, runs[place]), [dot(outcome), outcome], ...values, duration(seconds[place])];
    return element(
      "tr",
      {},
      cells.map((content) => element("td", { class: "value" }, content)),
    );
  };
  const mark = (run, place) => {
    const outcome = PAST_OUTCOMES[outcomes[place]];
    return element("div", { class: `mark ${outcome}`, "data-tip": `${runLabel(past, run)}\n${outcome}` });
  };
  const head = headings("run", "outcome", ...metrics.map(([name]) => name), "time");
  const table = element("table", { class: "list" }, head, element("tbody", {}, [...runs.keys()].reverse().map(row)));
  return [
    element("div", { class: "flow" }, runs.map(mark)),
    element("div", { class: "tiles" }, coursesOf(job, past).map(chart)),
    element("details", {}, element("summary", {}, "As a table"), sideways(table)),
  ];
}
