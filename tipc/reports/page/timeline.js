// Draws the jobs over time, in the lanes that timeline.py laid out.

const barEnd = ([place, start]) => start + jobAt(place).seconds;

/** Returns how long at least one job of the lane was running. The bars must be sorted by their starts. */
function busyTime(bars) {
  let [total, reached] = [0, 0];
  for (const bar of bars) {
    total += Math.max(barEnd(bar) - Math.max(bar[1], reached), 0);
    reached = Math.max(reached, barEnd(bar));
  }
  return total;
}

function showTimeline(jobs) {
  const { lanes } = report;
  if (!lanes.length) return replace(byId("timeline"), faint("No job has run."));
  const wanted = new Set(jobs.length > MOST_MARKS ? worstFirst(jobs).slice(0, MOST_MARKS) : jobs);
  const severalNodes = new Set(lanes.map(([node]) => node)).size > 1;
  const end = largest(lanes.flatMap(([, , bars]) => bars.map(barEnd))) || 1;
  const drawn = lanes.map(([node, card, bars], lane) => {
    const rows = Math.max(largest(bars.map(([, , row]) => row)) + 1, 1);
    const bar = ([place, start, row]) => {
      const { seconds, outcome } = jobAt(place);
      const box = {
        x: at(start / end),
        y: at(row / rows),
        width: at(Math.max(seconds / end, 0.003)),
        height: at(0.92 / rows),
      };
      return shape("rect", { ...box, class: outcome, "data-job": place });
    };
    // Failures are drawn last, so that passes within the same pixel do not hide them.
    const visible = bars.filter(([place]) => wanted.has(jobAt(place)));
    visible.sort(([one], [other]) => jobAt(other).severity - jobAt(one).severity);
    const name = `${severalNodes && node ? `${node} ` : ""}${card ? `card ${card}` : "no card"}`;
    const use = bars.length ? `${number((100 * busyTime(bars)) / end)}% busy` : "idle";
    return element(
      "div",
      { class: "lane", style: `--row: ${lane + 1}` },
      element("div", {}, element("span", { class: "name" }, name), element("span", { class: "use faint" }, use)),
      shape("svg", { height: Math.max(lanes.length > 8 ? 18 : 32, rows * 5) }, visible.map(bar)),
    );
  });
  const [size, unit] = end > 18000 ? [3600, "h"] : end > 300 ? [60, "min"] : [1, "s"];
  const marks = scaleOf([0, end / size], 5).marks.filter((mark) => mark * size <= end);
  const rules = uprightRules(
    marks,
    (mark) => (mark * size) / end,
    (mark) => `${short(mark)} ${unit}`,
  );
  replace(
    byId("timeline"),
    element(
      "div",
      { class: "rows", style: `--rows: ${lanes.length}` },
      element("div", { class: "area" }, shape("svg", {}, rules)),
      drawn,
    ),
    wanted.size < jobs.length && faint(`The worst ${number(MOST_MARKS)} jobs. Filter to see the others.`),
  );
}
