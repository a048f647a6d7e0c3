// A metric across an axis. Each value of the axis has a row, so that there is room for long names.

const MOST_SERIES = 8;
const MOST_PLOT_ROWS = 100;
const RUN_TIME = "run time (s)";

/** By names such as `train: loss`. The run times come last. */
function measurements(jobs) {
  const ran = jobs.filter((job) => job.attempts);
  const named = ran.flatMap((job) => [...job.metrics].map(([name, value]) => ({ job, name, value })));
  const timed = ran.map((job) => ({ job, name: RUN_TIME, value: job.seconds }));
  return grouped(named.concat(timed), (point) => `${point.job.step}: ${point.name}`);
}

/** What the address asks for, where these jobs allow it. Colours go by the whole run, so no filter changes them. */
function plotChoices(jobs) {
  const axes = axesOf(jobs);
  const whole = axesOf(report.jobs.filter((job) => job.step === jobs[0].step));
  const chosen = (key, options, usual) => (options.includes(view.get(key)) ? view.get(key) : usual);
  const names = [...axes.keys()];
  const few = names.filter((axis) => whole.get(axis).size > 1 && whole.get(axis).size <= MOST_SERIES);
  const across = chosen("across", names, names.find((axis) => axes.get(axis).size > 1) ?? names[0]);
  const colours = ["nothing", ...few];
  const colour = chosen("colour", colours, colours.at(-1));
  return { names, across, colours, colour, palette: whole.get(colour) };
}

function showPlot(jobs) {
  const metrics = measurements(jobs);
  if (!metrics.size) return replace(byId("metrics"), faint("None of these jobs ran."));
  const metric = metrics.has(view.get("metric")) ? view.get("metric") : metrics.keys().next().value;
  const all = metrics.get(metric);
  const { names, across, colours, colour, palette } = plotChoices(all.map((point) => point.job));
  const choice = (key, options, chosen) =>
    chooser(`plot ${key}`, options, options.indexOf(chosen), (place) => go({ [key]: options[place] }));
  const choices = [choice("metric", [...metrics.keys()], metric)];
  if (across) choices.push("across", choice("across", names, across), "by", choice("colour", colours, colour));

  const finite = all.filter((point) => point.value !== null);
  const rank = (text) => ranks.get(across)?.get(text) ?? -1;
  const rowOf = (point) => point.job.params.get(across) ?? "";
  const rows = [...new Set(finite.map(rowOf))].sort((one, other) => rank(one) - rank(other)).slice(0, MOST_PLOT_ROWS);
  const rowPlaces = new Map(rows.map((text, place) => [text, place]));
  const points = finite.filter((point) => rowPlaces.has(rowOf(point))).slice(0, MOST_MARKS);
  for (const point of points) point.row = rowPlaces.get(rowOf(point));
  const series = [...grouped(points, (point) => point.job.params.get(colour))].map(([text, members]) => {
    return { text, members, tone: `series-${palette ? (palette.get(text) ?? "none") : 0}` };
  });
  const legend = series.map(({ text, tone }) => element("span", {}, dot(tone), text ?? `no ${colour}`));
  replace(
    byId("metrics"),
    element("div", { class: "controls" }, choices),
    points.length > 0 &&
      dotPlot(
        rows,
        series,
        scaleOf(
          points.map((point) => point.value),
          4,
        ),
        points.length > 500,
      ),
    palette && element("div", { class: "legend" }, legend),
    points.some((point) => point.job.reused) && faint("A hollow dot is a reused result."),
    finite.length < all.length && faint(`Not drawn: ${counted(all.length - finite.length, "value")} NaN or infinite.`),
    points.length < finite.length && faint(`The first ${number(points.length)} values. Filter to see the others.`),
  );
}

/** A dot for each job. Where the rows are numbers, as in a sweep, a line joins the medians of each series. */
function dotPlot(rows, series, { marks, share }, isCrowded) {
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
  return element(
    "div",
    { class: "rows plot", style: `--rows: ${rows.length}` },
    rows.map((text) => element("div", { class: "name" }, text)),
    element(
      "div",
      { class: "area" },
      shape(
        "svg",
        {},
        uprightRules(marks, share, (mark) => short(mark)),
        drawn,
      ),
    ),
  );
}
