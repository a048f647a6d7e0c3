// Plots a metric across an axis. Each value of the axis has a row, so that long names fit.

const MOST_SERIES = 8;
const MOST_PLOT_ROWS = 100;
const RUN_TIME = "run time (s)";

/** Collects the values to plot, under names such as `train: loss`. The run times come last. */
function measurements(jobs) {
  const ran = jobs.filter((job) => job.attempts);
  const named = ran.flatMap((job) => [...job.metrics].map(([name, value]) => ({ job, name, value })));
  const timed = ran.map((job) => ({ job, name: RUN_TIME, value: job.seconds }));
  return grouped(named.concat(timed), (point) => `${point.job.step}: ${point.name}`);
}

/** Reads the plot's axis, colours and ratio from the address, with a default for any that these jobs lack. */
function plotChoices(jobs) {
  const axes = axesOf(jobs);
  // Colours are assigned over the whole run, so that no filter changes them.
  const whole = axesOf(report.jobs.filter((job) => job.step === jobs[0].step));
  const chosen = (key, options, usual) => (options.includes(view.get(key)) ? view.get(key) : usual);
  const names = [...axes.keys()];
  const few = names.filter((axis) => whole.get(axis).size > 1 && whole.get(axis).size <= MOST_SERIES);
  const across = chosen("across", names, names.find((axis) => axes.get(axis).size > 1) ?? names[0]);
  const colours = ["nothing", ...few];
  const bases = new Map(
    names
      .filter((axis) => whole.get(axis).size > 1 && whole.get(axis).size <= MOST_PLOT_ROWS)
      .flatMap((axis) => [...whole.get(axis).keys()].map((value) => [`${axis}=${value}`, { axis, value }])),
  );
  const base = bases.get(view.get("ratio"));
  const colour = chosen("colour", colours, few.includes(base?.axis) ? base.axis : colours.at(-1));
  return { names, across, colours, colour, palette: whole.get(colour), bases: [...bases.keys()], base };
}

/**
 * Turns the points into ratios. For `backend=eager`, each job's value is divided by that of the matching eager job,
 * even if a filter hides that job. A point is dropped unless there is exactly one such job, with a value above zero.
 */
function ratiosTo({ axis, value }, points, metric) {
  const matrixOf = (job) => job.id.split(":", 1);
  const others = ({ job }) => JSON.stringify([matrixOf(job), [...job.params].filter(([name]) => name !== axis)]);
  const candidates = measurements(report.jobs.filter((job) => job.params.get(axis) === value)).get(metric) ?? [];
  const bases = grouped(candidates, others);
  return points.flatMap((point) => {
    const [base, rival] = bases.get(others(point)) ?? [];
    return base?.value > 0 && !rival ? [{ ...point, value: point.value / base.value }] : [];
  });
}

function showPlot(jobs) {
  const metrics = measurements(jobs);
  if (!metrics.size) return replace(byId("metrics"), faint("None of these jobs ran."));
  const metric = metrics.has(view.get("metric")) ? view.get("metric") : metrics.keys().next().value;
  const all = metrics.get(metric);
  const { names, across, colours, colour, palette, bases, base } = plotChoices(all.map((point) => point.job));
  const choice = (key, options, chosen) =>
    chooser(`plot ${key}`, options, options.indexOf(chosen), (place) => go({ [key]: options[place] }));
  const isLog = view.get("scale") === "log";
  const ratios = ["its own value", ...bases.map((text) => `ratio to ${text}`)];
  const chooseRatio = (place) => go({ ratio: bases[place - 1] ?? null });
  const captioned = (text, control) => element("span", {}, text, control);
  const choices = [
    choice("metric", [...metrics.keys()], metric),
    across && captioned("across", choice("across", names, across)),
    across && captioned("by", choice("colour", colours, colour)),
    bases.length && captioned("as", chooser("plot ratio", ratios, bases.indexOf(view.get("ratio")) + 1, chooseRatio)),
    button({ "aria-pressed": isLog, "data-key": "scale", click: () => flip("scale", "log") }, "Log scale"),
  ];

  const finite = all.filter((point) => point.value !== null);
  const compared = base ? ratiosTo(base, finite, metric) : finite;
  const drawable = isLog ? compared.filter((point) => point.value > 0) : compared;
  const rank = (text) => ranks.get(across)?.get(text) ?? -1;
  const rowOf = (point) => point.job.params.get(across) ?? "";
  const rows = [...new Set(drawable.map(rowOf))].sort((one, other) => rank(one) - rank(other)).slice(0, MOST_PLOT_ROWS);
  const rowPlaces = new Map(rows.map((text, place) => [text, place]));
  const points = drawable.filter((point) => rowPlaces.has(rowOf(point))).slice(0, MOST_MARKS);
  for (const point of points) point.row = rowPlaces.get(rowOf(point));
  const series = [...grouped(points, (point) => point.job.params.get(colour))].map(([text, members]) => {
    return { text, members, tone: `series-${palette ? (palette.get(text) ?? "none") : 0}` };
  });
  const middle = (members) => base && ` (median ${short(median(members.map((point) => point.value)), 3)}x)`;
  const legend = series.map(({ text, tone, members }) =>
    element("span", {}, dot(tone), text ?? `no ${colour}`, middle(members)),
  );
  const values = points.map((point) => point.value).concat(base ? [1] : []);
  const dropped = (before, after, why) =>
    after.length < before.length && faint(`Not drawn: ${counted(before.length - after.length, "value")} ${why}.`);
  replace(
    byId("metrics"),
    element("div", { class: "controls" }, choices),
    points.length > 0 && dotPlot(rows, series, (isLog ? logScaleOf : scaleOf)(values, 4), points.length > 500, base),
    palette && element("div", { class: "legend" }, legend),
    points.some((point) => point.job.reused) && faint("A hollow dot is a reused result."),
    dropped(all, finite, "NaN or infinite"),
    dropped(finite, compared, `with nothing at ${view.get("ratio")} to divide by`),
    dropped(compared, drawable, "of zero or less"),
    points.length < drawable.length && faint(`The first ${number(points.length)} values. Filter to see the others.`),
  );
}

/** Draws a dot for each job. Where the rows are numbers, as in a sweep, a line joins the medians of each series. */
function dotPlot(rows, series, { marks, share }, isCrowded, isRatio) {
  const isSweep = rows.every((text) => text && Number.isFinite(Number(text)));
  const drawn = series.map(({ members, tone }, place) => {
    const y = (row) => (row + 0.2 + (0.6 * (place + 0.5)) / series.length) / rows.length;
    const mark = ({ job, value, row }) => {
      const centre = { cx: at(share(value)), cy: at(y(row)), r: isCrowded ? 2 : 3.5 };
      return shape("circle", { ...centre, class: job.reused ? "hollow" : "", "data-job": job.place });
    };
    const byRow = isSweep ? [...grouped(members, (point) => point.row)].sort(([one], [other]) => one - other) : [];
    const medians = byRow.map(([row, own]) => [share(median(own.map((point) => point.value))), y(row)]);
    return shape("g", { class: tone }, isSweep && path("polyline", medians), members.map(mark));
  });
  const rules = uprightRules(marks, share, (mark) => short(mark) + (isRatio ? "x" : ""));
  const par = isRatio && shape("line", { class: "par", x1: at(share(1)), x2: at(share(1)), y1: 0, y2: "100%" });
  return element(
    "div",
    { class: "rows plot", style: `--rows: ${rows.length}` },
    rows.map((text) => element("div", { class: "name" }, text)),
    element("div", { class: "area" }, shape("svg", {}, rules, par, drawn)),
  );
}
