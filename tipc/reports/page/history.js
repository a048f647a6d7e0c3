// Unpacks each job's recent results, which page_history.py packed, and draws a value over runs.

const hasHistory = byId("history").hasChildNodes();
const PAST_OUTCOMES = { p: "passed", "~": "flaky", f: "failed", t: "timeout", b: "blocked" };
let unpacking = null;

/** Unpacks the history. It has the names of the `runs`, with this run last, their `days`, and the `jobs`' results. */
function pastResults() {
  const unpack = () => {
    const text = atob(byId("history").textContent);
    const packed = new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
    return new Response(new Response(packed).body.pipeThrough(new DecompressionStream("deflate"))).json();
  };
  return (unpacking ??= unpack());
}

/** Returns a series for each metric and the run time. Its `points` have `run`, `value`, `printed` and `outcome`. */
function seriesOf(job, past) {
  const { runs, outcomes, seconds, metrics } = past.jobs[job.place];
  return [...metrics, [RUN_TIME, seconds]].map(([name, values]) => {
    const points = values.flatMap((printed, place) => {
      if (printed === null) return [];
      const [run, outcome] = [runs[place], PAST_OUTCOMES[outcomes[place]]];
      const isOwn = run === past.runs.length - 1 && values !== seconds;
      return { run, outcome, value: Number(printed), printed: isOwn ? figureOf(job, name) : printed };
    });
    return { job, name, points };
  });
}

/** Formats a point of a chart. A metric is already text, but a run time is a number of seconds. */
const pointText = ({ printed }) => (typeof printed === "string" ? printed : duration(printed));

/** Draws a series. The axis of a run time starts at 0. */
const seriesChart = (name, points, past) =>
  name === RUN_TIME ? runChart(points, past, short, [0, 0.001]) : runChart(points, past, short);

const runLabel = (past, run) => past.runs[run] + (run === past.runs.length - 1 ? ", this run" : "");

/** Draws a line through the points. Each has a `tip`, and may have a `low` and a `high` for a band. */
function runChart(points, past, text, enclosed = []) {
  const extremes = points.flatMap(({ value, low = value, high = value }) => [low, high]);
  const { marks, share } = scaleOf([...extremes, ...enclosed], 3);
  const x = (place) => (place + 0.5) / points.length;
  const y = (value) => 1 - share(value);
  const edge = (side) => points.map((point, place) => [x(place), y(point[side] ?? point.value)]);
  const rules = levelRules(marks, y, (mark) => text(mark));
  const dots = points.map(({ run, value, outcome = "", tip }, place) => {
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
    { class: "line-chart" },
    shape("svg", {}, rules, ends, band, path("polyline", edge("value")), dots),
  );
}

/** Draws the history in a job's panel: a chart of each series, and the same values as a table. */
function historyOfJob(job, past) {
  const { runs, outcomes, metrics } = past.jobs[job.place];
  if (!runs.some((run) => run < past.runs.length - 1)) return faint("It has no earlier result.");
  const allSeries = seriesOf(job, past);
  const chart = ({ name, points }) => {
    const tipped = points.map((point) => ({ ...point, tip: pointText(point) }));
    return points.length > 0 && element("div", {}, element("h3", {}, name), seriesChart(name, tipped, past));
  };
  const row = (place) => {
    const outcome = PAST_OUTCOMES[outcomes[place]];
    const own = allSeries.map(({ points }) => points.find(({ run }) => run === runs[place]));
    const values = own.map((point) => (point ? pointText(point) : "–"));
    const cells = [runLabel(past, runs[place]), [dot(outcome), outcome], ...values];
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
  const blocked = outcomes.match(/b*$/)[0].length;
  return [
    element("div", { class: "flow" }, runs.map(mark)),
    blocked > 1 && element("p", {}, `It was blocked in its last ${number(blocked)} runs.`),
    element("div", { class: "tiles" }, allSeries.map(chart)),
    element("details", {}, element("summary", {}, "As a table"), sideways(table)),
  ];
}
