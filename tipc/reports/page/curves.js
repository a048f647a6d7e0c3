// Draws a job's curve, such as its loss, beside the reference job's curve and the golden one.

const CURVE_TONES = { own: "series-0", reference: "series-1", golden: "series-2" };

function curveChart({ name, unit, bad, lines }) {
  const title = element("h3", {}, unit ? `${name} (${unit})` : name);
  const drawn = lines.map((line) => ({ ...line, points: line.points.filter(([, value]) => value !== null) }));
  const values = drawn.flatMap(({ points }) => points.map(([, value]) => value));
  if (!lines.length) return [title, faint("Its file is gone from the run folder.")];
  if (!values.length) return [title, faint("It has no number.")];
  const last = largest(lines.map(({ points }) => points.at(-1)[0]));
  const { marks, share } = scaleOf(values, 4);
  const x = (point) => (last > 1 ? (point - 1) / (last - 1) : 0.5);
  const y = (value) => 1 - share(value);
  // The job's own line goes on top. The others are wider, so that they stay visible where the lines coincide.
  const strokes = drawn.reverse().map(({ kind, title, points }) => {
    const dotted = points.filter(([point]) => point === bad || points.length === 1).map(([point, value]) => {
      const tip = `${title}\npoint ${number(point)}: ${value}`;
      return shape("circle", { cx: at(x(point)), cy: at(y(value)), r: 4, "data-tip": tip });
    });
    const line = points.map(([point, value]) => [x(point), y(value)]);
    return shape("g", { class: `${kind} ${CURVE_TONES[kind]}` }, path("polyline", line), dotted);
  });
  const ends = [label(0, "100%", "start", "1", { dy: 16 }), label("100%", "100%", "end", number(last), { dy: 16 })];
  const mark = bad > 0 && shape("line", { class: "bad", x1: at(x(bad)), x2: at(x(bad)), y1: 0, y2: "100%" });
  const legend = [...new Map(lines.map(({ kind, title }) => [kind, title]))].map(([kind, text]) =>
    element("span", {}, dot(CURVE_TONES[kind]), text),
  );
  if (bad) legend.push(element("span", {}, dot("failed"), `first fails at point ${number(bad)}`));
  const rules = levelRules(marks, y, (value) => short(value));
  const chart = shape("svg", { role: "img", "aria-label": name }, rules, ends, mark, strokes);
  return [title, element("div", { class: "line-chart curve" }, chart), element("div", { class: "legend" }, legend)];
}
