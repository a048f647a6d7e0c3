// Reads the results and joins the parts of the page.

const report = JSON.parse(byId("data").textContent);
report.jobs.forEach((job, place) => {
  Object.assign(job, { place, params: new Map(job.params), severity: report.outcomes.indexOf(job.outcome) });
});
const ranks = axesOf(report.jobs);
const chartWidth = Math.max(byId("timeline").clientWidth, 320);

function showResults() {
  const jobs = filtered(report.jobs);
  byId("shown").textContent = (tests.size ? `${number(jobs.length)} of ` : "") + counted(report.jobs.length, "job");
  byId("clear").hidden = !tests.size;
  showGrid(jobs, ranks);
  showMetrics(jobs, ranks, chartWidth);
  showTimeline(jobs, report, chartWidth);
  showJobs(jobs);
}

function showShares() {
  const outcomes = grouped(worstFirst(report.jobs), (job) => job.outcome);
  const shares = [...[...outcomes].map(([outcome, jobs]) => [outcome, jobs.length]), ["unfinished", report.unfinished]];
  const share = ([outcome, size]) => size && element("div", { class: outcome, style: `flex: ${size}`, title: outcome });
  replace(byId("shares"), shares.map(share));
}

function openTarget(event) {
  const target = event.target.closest("[data-job]");
  if (target) openJob(report.jobs[target.dataset.job], target);
}

document.addEventListener("click", openTarget);
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("mouseover", (event) => showTip(report.jobs[event.target.dataset?.job], event));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeJob();
  if (event.key === "Enter") openTarget(event);
});

showShares();
showCauses(report);
showFilters(report, ranks);
showResults();
