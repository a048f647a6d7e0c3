// Holds what the charts share. They place everything in per cent, so they fit any width without being redrawn.

const MOST_MARKS = 20000;
const MANY_JOBS = 2000;

const at = (share) => `${(share * 100).toFixed(3)}%`;
const label = (x, y, anchor, text, shift = {}) => shape("text", { x, y, "text-anchor": anchor, ...shift }, text);
const largest = (values) => values.reduce((one, other) => Math.max(one, other), -Infinity);
const smallest = (values) => values.reduce((one, other) => Math.min(one, other), Infinity);

function median(values) {
  const sorted = Float64Array.from(values).sort();
  return sorted[(sorted.length - 1) >> 1] / 2 + sorted[sorted.length >> 1] / 2;
}

/** Returns a chart's axis: about `most` round tick `marks`, and `share`, which places a value between 0 and 1. */
function scaleOf(values, most) {
  const bounded = (value) => Math.max(Math.min(value, 1e300), -1e300); // Differences must not overflow.
  let [low, high] = [bounded(smallest(values)), bounded(largest(values))];
  if (high - low <= Math.max(Math.abs(high) * 1e-5, 1e-300)) {
    const room = Math.abs(high) > 1e-290 ? Math.abs(high) / 100 : 0.01;
    [low, high] = [low - room, high + room];
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const stride = [1, 2, 5].map((factor) => factor * power).find((size) => size * most >= high - low) ?? power * 10;
  const first = Math.floor(low / stride);
  const marks = Array.from({ length: Math.ceil(high / stride) - first + 1 }, (_, place) => (first + place) * stride);
  return { marks, share: (value) => (bounded(value) - marks[0]) / (marks.at(-1) - marks[0]) };
}

/** Returns a logarithmic axis for values above zero: its tick `marks`, and `share`, which places a value on it. */
function logScaleOf(values, most) {
  const bounded = (value) => Math.max(Math.min(value, 1e280), 1e-280); // The outer marks must stay finite.
  const [low, high] = [bounded(smallest(values)), bounded(largest(values))];
  const first = Math.floor(Math.log10(low));
  const decades = Math.ceil(Math.log10(high)) - first;
  const enclosing = (factors) => {
    const decade = (_, place) => factors.map((factor) => Number(`${factor}e${first + place}`));
    const all = Array.from({ length: decades + 1 }, decade).flat();
    return all.filter((_, place) => !(all[place + 1] <= low || all[place - 1] >= high));
  };
  const powers = () => scaleOf([first, first + decades], most).marks.map((power) => bounded(Number(`1e${power}`)));
  const fitting = () => [[1, 2, 3, 5], [1, 3], [1]].map(enclosing).find(({ length }) => length <= most + 2);
  const marks = high < 2 * low ? scaleOf([low, high], most).marks : (fitting() ?? powers());
  const distance = (value) => Math.log(value) - Math.log(marks[0]);
  return { marks, share: (value) => distance(bounded(value)) / distance(marks.at(-1)) };
}

/** Draws a polyline or polygon through points whose x and y go from 0 to 1, stretched to fill the chart. */
function path(tag, points) {
  const line = shape(tag, { points: points.join(" ") });
  return shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, line);
}

/** Draws vertical grid lines with captions. If those are long, a narrow chart leaves out every second one. */
function uprightRules(marks, share, text) {
  const isTight = marks.length > 2 && marks.length * largest(marks.map((mark) => text(mark).length + 1)) > 25;
  return marks.map((mark, place) => {
    const x = at(share(mark));
    const caption = label(x, "100%", "middle", text(mark), { dy: 14, class: isTight && place % 2 ? "spare" : "" });
    return [shape("line", { x1: x, x2: x, y1: 0, y2: "100%" }), caption];
  });
}

/** Draws horizontal grid lines, with a caption at the left of each. */
const levelRules = (marks, y, text) =>
  marks.map((mark) => [
    shape("line", { x1: 0, x2: "100%", y1: at(y(mark)), y2: at(y(mark)) }),
    label(-6, at(y(mark)), "end", text(mark), { dy: 4 }),
  ]);

const waiting = new Map(); // This maps each chart that is not yet drawn to the function that draws it.
const watcher = new IntersectionObserver(
  (entries) => entries.forEach(({ target, isIntersecting }) => isIntersecting && drawWaiting(target)),
  { rootMargin: "200px" },
);

async function drawWaiting(node) {
  const draw = waiting.get(node);
  waiting.delete(node);
  watcher.unobserve(node);
  await draw?.();
  if (!waiting.has(node)) node.ariaBusy = null;
}

/** Calls `draw` at once, or for a chart of many jobs, when the chart is about to scroll into view. */
function whenSeen(node, jobs, draw) {
  waiting.set(node, draw);
  node.ariaBusy = "true";
  if (jobs.length < MANY_JOBS) return drawWaiting(node);
  watcher.unobserve(node); // Observing it afresh makes the watcher fire if it is already in sight.
  watcher.observe(node);
}
