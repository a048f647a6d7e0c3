// Draws the matrix: for each step, a table with some axes down and the others across, and a cell for each job.

const MOST_CELLS = 20000;
const MOST_COLUMNS = 100;
const MOST_ROWS = 400;
const PHONE_COLUMNS = 12;
const LONG_VALUE = 14; // A value with more characters reads better beside a row than above a column.

const keyOn = (axes) => (job) => axes.reduce((key, axis) => `${key}\n${job.params.get(axis)}`, "");

function cell(tag, job) {
  const node = document.createElement(tag); // `element` is too slow for thousands of cells.
  node.className = `cell ${job.outcome}`;
  if (job.news?.kind === "new") node.classList.add("new");
  if (moveOf(job, "worse")) node.classList.add("worse");
  node.setAttribute("data-job", job.place);
  return node;
}

function valueButton(axis, value) {
  const click = () => go({ [AXIS + axis]: value });
  return button({ tabindex: -1, title: `Show only ${axis}=${value}`, click }, value);
}

function showGrid(jobs) {
  const shown = jobs.length > MOST_CELLS ? worstFirst(jobs).slice(0, MOST_CELLS) : jobs;
  const blocks = grouped(shown, (job) => [job.step, ...job.params.keys()].join("\n"));
  replace(
    byId("grid"),
    shown.length < jobs.length && faint(`The worst ${number(MOST_CELLS)} jobs. Filter to see the others.`),
    !jobs.length && faint("No job to show."),
    [...blocks.values()].map(gridBlock),
  );
}

function gridBlock(jobs) {
  const axes = [...axesOf(jobs)];
  const fixed = axes.filter(([, values]) => values.size === 1).map(([axis]) => `${axis}=${jobs[0].params.get(axis)}`);
  const split = bestSplit(
    jobs,
    axes.filter(([, values]) => values.size > 1),
  );
  const cells = split
    ? gridTable(jobs, split)
    : element(
        "div",
        { class: "flow" },
        jobs.map((job) => cell("div", job)),
      );
  cells.querySelector(".cell").tabIndex = 0; // Tab stops only here, and the arrow keys reach the other cells.
  return element(
    "div",
    { class: `block ${jobs.length > 2500 ? "packed" : jobs.length > 600 ? "dense" : ""}` },
    element("h3", {}, jobs[0].step, " ", element("span", {}, [counted(jobs.length, "job"), ...fixed].join(" · "))),
    sideways(cells),
  );
}

/**
 * Divides the axes between a table's rows (`down`) and columns (`across`). Returns null if every table is too large.
 * It prefers long values on the rows, and a table that is wider than tall but still fits a phone.
 */
function bestSplit(jobs, valuesByAxis) {
  const isLong = ([, values]) => [...values.keys()].some((value) => value.length > LONG_VALUE);
  const long = valuesByAxis.filter(isLong);
  const axes = [...new Set([...long, ...valuesByAxis])].map(([axis]) => axis);
  if (new Set(jobs.map(keyOn(axes))).size < jobs.length) return null; // two jobs would share a cell
  const columnLimit = matchMedia("(max-width: 760px)").matches ? PHONE_COLUMNS : MOST_COLUMNS;
  let best = null;
  for (let cut = axes.length; cut >= 0 && axes.length && !(best && cut < long.length); cut--) {
    const [down, across] = [axes.slice(0, cut), axes.slice(cut)];
    const columns = new Set(jobs.map(keyOn(across))).size;
    if (columns > MOST_COLUMNS || (best && columns > columnLimit)) break;
    if (jobs.length > columns * MOST_ROWS) continue;
    const rows = new Set(jobs.map(keyOn(down))).size;
    const cost = Math.abs(Math.log(columns / rows / 3)) + 2 * Math.log((rows * columns) / jobs.length);
    if (rows <= MOST_ROWS && !(best?.cost <= cost)) best = { down, across, cost };
  }
  return best;
}

/** Groups the jobs that agree on the axes, in the order of their values. */
function gridLines(jobs, axes) {
  const rank = (line, axis) => ranks.get(axis).get(line[0].params.get(axis));
  const order = (one, other) => axes.reduce((sign, axis) => sign || rank(one, axis) - rank(other, axis), 0);
  return [...grouped(jobs, keyOn(axes)).values()].sort(order);
}

/** Returns the rowspan or colspan of the headings: for each axis, a map from a heading's position to its span. */
function headingSpans(lines, axes) {
  return axes.map((_, depth) => {
    const key = keyOn(axes.slice(0, depth + 1));
    const runs = grouped(lines.keys(), (place) => key(lines[place][0]));
    return new Map([...runs.values()].map((run) => [run[0], run.length]));
  });
}

function gridTable(jobs, { down, across }) {
  const [rows, columns] = [gridLines(jobs, down), gridLines(jobs, across)];
  const head = headingSpans(columns, across).map((spans, depth) => {
    const texts = [...spans].map(([place, span]) => [columns[place][0].params.get(across[depth]), span]);
    const upright = columns.length > 24 && texts.some(([text, span]) => text.length > 3 * span);
    const heading = ([text, colspan]) =>
      element("th", { scope: "col", colspan, class: upright ? "upright" : "" }, valueButton(across[depth], text));
    const name = element("th", { class: "axis", colspan: Math.max(down.length, 1) }, across[depth]);
    return element("tr", {}, name, texts.map(heading));
  });
  const names = element(
    "tr",
    {},
    down.map((axis) => element("th", { class: "axis left" }, axis)),
  );
  const spans = headingSpans(rows, down);
  const columnKeys = columns.map(([job]) => keyOn(across)(job));
  const body = rows.map((row, place) => {
    const found = grouped(row, keyOn(across));
    const heading = (axis, depth) => {
      const [text, rowspan] = [row[0].params.get(axis), spans[depth].get(place)];
      return rowspan && element("th", { scope: "row", rowspan }, valueButton(axis, text));
    };
    const cells = columnKeys.map((key) => (found.has(key) ? cell("td", found.get(key)[0]) : element("td")));
    return element("tr", {}, down.length ? down.map(heading) : element("td"), cells);
  });
  return element(
    "table",
    { class: "cells", role: "grid" },
    element("thead", {}, head, down.length && names),
    element("tbody", {}, body),
  );
}
