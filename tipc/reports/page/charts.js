// A metric across an axis, and the timeline.

const MOST_MARKS = 20000;
const MOST_SERIES = 8;
const plot = { metric: null, across: null, colour: null }; // what the reader chose, kept while the filters change

const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);
const largest = (values) => values.reduce((one, other) => Math.max(one, other), -Infinity);

/** Round numbers from at most `low` to at least `high`. */
function ticks(low, high) {
  const least = Math.abs(high) * 1e-4 || 1e-9;
  if (high - low < least) [low, high] = [low - least * 100, high + least * 100];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const gap = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size * 5 >= high - low) ?? power * 10;
  const first = Math.floor(low / gap);
  return Array.from({ length: Math.ceil(high / gap) - first + 1 }, (_, place) => (first + place) * gap);
}

function measurements(jobs) {
  const ran = jobs.filter((job) => job.attempts);
  const named = ran.flatMap((job) => job.metrics.map(([name, value]) => ({ job, name, value })));
  const timed = ran.map((job) => ({ job, name: "run time (s)", value: job.seconds }));
  return grouped(named.concat(timed), (point) => `${point.job.step}: ${point.name}`);
}

function showMetrics(jobs, ranks, width) {
  const section = byId("metrics");
  const metrics = measurements(jobs);
  if (!metrics.size) return replace(section, section.firstChild, faint("None of these jobs ran."));
  const metric = metrics.has(plot.metric) ? plot.metric : metrics.keys().next().value;
  const all = metrics.get(metric);
  const axes = axesOf(all.map((point) => point.job));
  const names = [...axes.keys()].sort((one, other) => (axes.get(other).size > 1) - (axes.get(one).size > 1));
  const across = names.includes(plot.across) ? plot.across : names[0];
  const few = (axis) => axis !== across && axes.get(axis).size > 1 && axes.get(axis).size <= MOST_SERIES;
  const colours = ["nothing", ...names.filter(few)];
  const colour = colours.includes(plot.colour) ? plot.colour : colours.at(-1);
  const choice = (name, options, chosen) =>
    chooser(`plot ${name}`, options, options.indexOf(chosen), (place) => {
      plot[name] = options[place];
      showMetrics(jobs, ranks, width);
      section.querySelector(`[aria-label="plot ${name}"]`).focus();
    });
  const finite = all.filter((point) => point.value !== null);
  const points = finite.slice(0, MOST_MARKS);
  const series = grouped(points, (point) => point.job.params.get(colour) ?? "");
  const controls = [choice("metric", [...metrics.keys()], metric)];
  if (across) controls.push("across", choice("across", names, across), "by", choice("colour", colours, colour));
  const legend = [...series.keys()].map((text, place) => element("span", {}, dot(`series-${place}`), text));
  replace(
    section,
    section.firstChild,
    element("div", { class: "controls" }, controls),
    points.length > 0 && scatter(points, [...series.values()], across, ranks.get(across), width),
    series.size > 1 && element("div", { class: "legend" }, legend),
    finite.length < all.length && faint(`Not drawn: ${counted(all.length - finite.length, "value")} NaN or infinite.`),
    points.length < finite.length && faint(`The first ${number(MOST_MARKS)} values. Filter to see the others.`),
  );
}

/** A dot for each job, and a line through the medians of each series. */
function scatter(points, series, across, ranks, width) {
  const [left, top, bottom] = [60, 10, 170];
  const textOf = (point) => point.job.params.get(across) ?? "";
  const order = (one, other) => (ranks?.get(one) ?? -1) - (ranks?.get(other) ?? -1);
  const texts = [...new Set(points.map(textOf))].sort(order);
  const band = (width - left) / texts.length;
  const centres = new Map(texts.map((text, place) => [text, left + band * (place + 0.5)]));
  const marks = ticks(-largest(points.map((point) => -point.value)), largest(points.map((point) => point.value)));
  const y = (value) => bottom - ((value - marks[0]) / (marks.at(-1) - marks[0])) * (bottom - top);
  const rules = marks.map((mark) => [
    shape("line", { x1: left, x2: width, y1: y(mark), y2: y(mark) }),
    label(left - 8, y(mark) + 4, "end", short(mark)),
  ]);
  const every = Math.ceil(40 / band);
  const captions = texts
    .filter((_, place) => place % every === 0)
    .map((text) => label(centres.get(text), bottom + 18, "middle", clipped(text, Math.floor((band * every) / 6.5))));
  const drawn = series.map((members, place) => {
    const x = (text) => centres.get(text) + (place - (series.length - 1) / 2) * Math.min(10, band / series.length);
    const columns = [...grouped(members, textOf)].sort(([one], [other]) => order(one, other));
    const line = columns.map(([text, column]) => `${x(text)},${y(median(column.map((point) => point.value)))}`);
    const r = points.length > 500 ? 2 : 3.5;
    const mark = (point) =>
      shape("circle", { cx: x(textOf(point)), cy: y(point.value), r, "data-job": point.job.place });
    return shape("g", { class: `series-${place}` }, shape("polyline", { points: line.join(" ") }), members.map(mark));
  });
  return shape("svg", { viewBox: `0 0 ${width} ${bottom + 26}` }, rules, captions, drawn);
}

function median(values) {
  values.sort((one, other) => one - other);
  return (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2;
}

function showTimeline(shown, { lanes, jobs }, width) {
  if (!lanes.length) return replace(byId("timeline"), faint("No job has run."));
  const wanted = new Set(shown.length > MOST_MARKS ? worstFirst(shown).slice(0, MOST_MARKS) : shown);
  const severalNodes = new Set(lanes.map(([node]) => node)).size > 1;
  const cardName = (card) => (card ? `card ${clipped(card, 12)}` : "no card");
  const names = lanes.map(([node, card]) => (severalNodes ? `${clipped(node, 18)} ` : "") + cardName(card));
  const left = 12 + 6.5 * largest(names.map((name) => name.length));
  const end = largest(lanes.flatMap(([, , bars]) => bars.map(([place, start]) => start + jobs[place].seconds))) || 1;
  const scale = (width - left - 24) / end;
  const laneHeight = Math.max(18, Math.min(44, 200 / lanes.length));
  let top = 4;
  const drawn = lanes.map(([, , bars], lane) => {
    const rows = largest(bars.map(([, , row]) => row)) + 1;
    const rowHeight = Math.max((laneHeight - 6) / rows, 5);
    const bar = ([place, start, row]) => {
      const { seconds, outcome } = jobs[place];
      const box = { x: left + start * scale, y: top + row * rowHeight, height: rowHeight - 1 };
      return shape("rect", { ...box, width: Math.max(seconds * scale - 1, 1), class: outcome, "data-job": place });
    };
    // Failures are drawn last, so that passes within the same pixel do not hide them.
    const visible = bars.filter(([place]) => wanted.has(jobs[place]));
    visible.sort(([one], [other]) => jobs[other].severity - jobs[one].severity);
    const name = label(0, top + (rows * rowHeight) / 2 + 4, "start", names[lane]);
    const group = shape("g", { class: "lane" }, name, visible.map(bar));
    top += rows * rowHeight + 6;
    return group;
  });
  const [size, unit] = end > 18000 ? [3600, "h"] : end > 300 ? [60, "min"] : [1, "s"];
  const rules = ticks(0, end / size).filter((mark) => mark * size <= end).map((mark) => {
    const x = left + mark * size * scale;
    return [shape("line", { x1: x, x2: x, y1: 0, y2: top }), label(x, top + 14, "middle", `${short(mark)} ${unit}`)];
  });
  replace(
    byId("timeline"),
    shape("svg", { viewBox: `0 0 ${width} ${top + 20}` }, rules, drawn),
    wanted.size < shown.length && faint(`The worst ${number(MOST_MARKS)} jobs. Filter to see the others.`),
  );
}
