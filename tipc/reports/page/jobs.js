// The list of jobs, and all that is known of one.

const PAGE = 100;

const worstFirst = (jobs) => [...jobs].sort((one, other) => one.severity - other.severity);
const metricText = (value) => (value === null ? "NaN or infinite" : String(value));

function showJobs(jobs, most = PAGE) {
  const row = (job) =>
    element(
      "tr",
      { "data-job": job.place, tabindex: 0 },
      element("td", {}, dot(job.outcome), job.outcome),
      element("td", { class: "id" }, job.id),
      element("td", { class: "faint" }, clipped(job.reason ?? "", 90)),
      element("td", { class: "faint" }, job.attempts && duration(job.seconds)),
    );
  const more = element("button", { click: () => showJobs(jobs, most * 3) }, "Show more");
  replace(byId("jobs"), element("table", {}, worstFirst(jobs).slice(0, most).map(row)), jobs.length > most && more);
}

let opener = null;

function openJob(job, from) {
  const facts = [
    ["reason", job.reason],
    ["time", job.attempts && duration(job.seconds)],
    ...["cards", "node", "cwd", "log"].map((name) => [name, job[name]]),
  ].filter(([, value]) => value);
  const pairs = (entries) =>
    element("dl", {}, entries.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  const part = (title, content) => content && [element("h2", {}, title), content];
  const command = (text) => text && element("pre", { class: "command" }, text);
  const badge = element("span", { class: `badge ${job.outcome}` }, job.outcome);
  const reference = report.jobs[job.reference];
  const bases = new Map(reference?.metrics);
  const beside = ([name, text]) => [name, bases.has(name) ? `${text} against ${metricText(bases.get(name))}` : text];
  const against = reference && [["job", `${reference.id} (${reference.outcome})`], ...job.changes.map(beside)];
  const test = ({ name, status, message }) => element("div", {}, dot(status), `${status} ${name} `, message && faint(message));
  const detail = byId("detail");
  replace(
    detail,
    element("div", { class: "headline" }, badge, element("button", { click: closeJob }, "Close")),
    element("p", { class: "id" }, job.id),
    pairs(facts),
    part("Reference", against && pairs(against)),
    part("Files", job.agreed && element("div", {}, job.agreed.map(faint))),
    part("Tests", job.tests && element("div", { id: "tests" }, job.tests.map(test))),
    part("End of the output", job.tail && element("pre", { id: "output" }, job.tail)),
    part("Command", command(job.command)),
    part("Run it again", command(job.rerun)),
    part("Metrics", job.metrics.length && pairs(job.metrics.map(([name, value]) => [name, metricText(value)]))),
    part("Axes", job.params.size && pairs([...job.params])),
  );
  opener?.classList.remove("open");
  (opener = from).classList.add("open");
  detail.hidden = false;
  detail.focus();
}

function closeJob() {
  byId("detail").hidden = true;
  opener?.classList.remove("open");
  opener?.focus({ preventScroll: true });
  opener = null;
}

function showTip(job, event) {
  const tip = byId("tip");
  tip.hidden = !job;
  if (!job) return;
  const metrics = job.metrics.map(([name, value]) => `${name} ${metricText(value)}`);
  tip.textContent = [job.id, [job.outcome, job.reason].filter(Boolean).join(": "), ...metrics].join("\n");
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - 440), 0)}px`;
  tip.style.top = `${event.clientY + (event.clientY > innerHeight - 130 ? -110 : 16)}px`;
}
