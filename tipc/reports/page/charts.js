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

/** Returns round `marks` that enclose the values in about `most` steps, and a value's `share` of the way along. */
function scaleOf(values, most) {
  const bounded = (value) => Math.max(Math.min(value, 1e300), -1e300); // so that no difference overflows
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

/** Works as `scaleOf` does, but on a logarithmic scale, for values above zero. */
function logScaleOf(values, most) {
  const bounded = (value) => Math.max(Math.min(value, 1e280), 1e-280); // so that the outer marks are numbers too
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

/** Draws through points whose x and y go from 0 to 1. A polyline takes no per cent, so its frame stretches. */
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

const waiting = new Map(); // charts that are yet to be drawn, with what draws each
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

/** A chart of many jobs is drawn only once it is about to be seen. */
function whenSeen(node, jobs, draw) {
  waiting.set(node, draw);
  node.ariaBusy = "true";
  if (jobs.length < MANY_JOBS) return drawWaiting(node);
  watcher.unobserve(node); // observing anew reports a node that is in sight already
  watcher.observe(node);
}
