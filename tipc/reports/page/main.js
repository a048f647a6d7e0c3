// Draws the parts of the page from the address, and listens to the reader.

/** Each part names its element, whether this run has anything for it, and the address keys that it depends on. */
const PARTS = [
  { id: "filters", draw: followFilters },
  { id: "news", draw: showNews },
  { id: "slowdowns", draw: showSlowdowns },
  { id: "causes", draw: showCauses },
  { id: "grid", draw: showGrid },
  { id: "jobs", draw: showJobs, keys: ["sort", "metric"] },
  { id: "trends", draw: showTrends, keys: ["trend"], isChart: true, isEmpty: !hasHistory },
  { id: "variants", draw: showVariants, keys: ["variants"], isEmpty: !report.jobs.some((job) => job.reference) },
  { id: "suite", draw: showTests, isEmpty: !report.testNames.length },
  { id: "metrics", draw: showPlot, keys: ["metric", "across", "colour", "scale", "ratio"], isChart: true },
  { id: "timeline", draw: showTimeline, isChart: true },
];
let shownJob = null;

/** Redraws the parts of the page that a change of address affects. The others keep their focus and expanded lists. */
function showView() {
  view = currentView();
  let jobs;
  for (const each of PARTS.filter(({ isEmpty }) => !isEmpty)) {
    const state = JSON.stringify([activeFilters(), each.keys?.map((key) => view.get(key))]);
    if (state === each.state) continue;
    each.state = state;
    jobs ??= matching();
    if (each.isChart) whenSeen(byId(each.id), jobs, () => each.draw(jobs));
    else each.draw(jobs);
  }
  if (view.get("job") !== shownJob) showPanel();
  shownJob = view.get("job");
  showTip(null);
}

function onClick(event) {
  const target = event.target.closest("[data-job]");
  const wantsNewTab = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!target || (wantsNewTab && target.matches("a"))) return;
  event.preventDefault();
  openJob(target);
}

document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
document.addEventListener("focusin", onFocus);
document.addEventListener("mouseover", (event) => showTip(event.target));
document.addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", showView);
addEventListener("beforeprint", () => [...waiting.keys()].forEach(drawWaiting));
// The filters stay at the top of the window, so whatever is scrolled into view must stop short of them.
new ResizeObserver(([{ target }]) => {
  document.querySelector("main").style.setProperty("--filters", `${target.offsetHeight}px`);
}).observe(byId("filters"));

for (const { id, isEmpty } of PARTS) if (isEmpty) byId(id).closest("section").hidden = true;
showContents();
showShares();
buildFilters();
showView();
