// Shows the tooltip beside a cell, a dot or a bar.

function jobTip(job) {
  const metrics = [...job.metrics.keys()].map((name) => `${name} ${metricText(job, name)}`);
  const ending = [job.outcome, clipped(remark(job) ?? "", 200)].filter(Boolean).join(": ");
  return [job.id, ending, job.news?.text, ...metrics].filter(Boolean).join("\n");
}

/** Shows the target's tooltip, or hides it if the target has none. Links and rows need none. */
function showTip(target) {
  const tip = byId("tip");
  const job = target?.matches(".cell, circle, rect") && jobAt(target.dataset.job);
  tip.textContent = job ? jobTip(job) : (target?.dataset.tip ?? "");
  tip.hidden = !tip.textContent;
  if (tip.hidden) return;
  const { left, top, bottom } = target.getBoundingClientRect();
  const fitsBelow = bottom + tip.offsetHeight + 8 < innerHeight;
  tip.style.left = `${Math.max(Math.min(left, document.documentElement.clientWidth - tip.offsetWidth - 4), 0)}px`;
  tip.style.top = `${fitsBelow ? bottom + 6 : top - tip.offsetHeight - 6}px`;
}
