// Draws the panel with all that is known of one job. What went wrong and how to run it again come first.

const FIRST_LINKS = 4;
let opener = null; // This element opened the panel, and gets the focus back when the panel closes.

const part = (title, content) => content && [element("h2", {}, title), content];
const errorText = (text) => element("p", { class: "id error" }, text);
const outcomeLink = (job) => element("p", {}, dot(job.outcome), jobLink(job, idText(job)), ` ${job.outcome}`);

function pairs(entries) {
  const pair = ([name, value]) => value && [element("dt", {}, name), element("dd", {}, value)];
  return entries.length > 0 && element("dl", {}, entries.map(pair));
}

function linkList(jobs) {
  const list = element("div");
  return jobs.length > 0 && [list, paged(list, jobs, FIRST_LINKS, outcomeLink)];
}

function commandBox(name, text) {
  if (!text) return null;
  const box = element("pre", { class: "command", tabindex: 0, "aria-label": name }, text);
  const click = async () => {
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      // A page that came over plain HTTP has no navigator.clipboard.
      getSelection().selectAllChildren(box);
      copy.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
  };
  const copy = button({ click, "aria-live": "polite" }, "Copy");
  return part(name, element("div", { class: "copyable" }, box, copy));
}

function output(tail, attributes = {}) {
  return tail && element("pre", { class: "output", tabindex: 0, "aria-label": "Output", ...attributes }, tail);
}

function stackBox([processes, text]) {
  return [element("h3", {}, processes), element("pre", { class: "stack", tabindex: 0, "aria-label": processes }, text)];
}

function attemptsOf(job) {
  const failed = ({ error, log, tail }, place) =>
    element(
      "div",
      { class: "attempt" },
      part(`Attempt ${place + 1} failed`, errorText(error)),
      output(tail),
      faint(log),
    );
  const title = job.earlier ? `End of the output of attempt ${job.earlier.length + 1}` : "End of the output";
  return [job.earlier?.map(failed), part(title, output(job.tail, { id: "output" })), job.log && faint(job.log)];
}

function metricsOf(job) {
  const samples = new Map(job.samples);
  const line = (name) => {
    const notes = [
      job.reference?.metrics.has(name) && `against ${figureOf(job.reference, name)}`,
      samples.has(name) && `· the median of ${samples.get(name).join(", ")}`,
    ];
    const aside = (note) => note && element("span", { class: "faint" }, ` ${note}`);
    return [name, [metricText(job, name), notes.map(aside)]];
  };
  return pairs([...job.metrics.keys()].map(line));
}

function factsOf(job) {
  return pairs([
    ["time", job.attempts && duration(job.seconds)],
    ["memory", job.memory && bytes(job.memory)],
    ["card memory", job.cardMemory && bytes(job.cardMemory)],
    ...["cards", "node", "cwd"].map((name) => [name, job[name]]),
  ]);
}

function jobSummary(job) {
  const { blocker, news } = job;
  return [
    element("p", { class: "title" }, idText(job)),
    job.error && fill(errorText(job.error), { tabindex: 0 }, []),
    job.reused && element("p", { class: "notice" }, `Reused. This job ${job.reused}.`),
    !blocker && job.reason !== job.error && faint(job.reason),
    news && element("p", {}, newsTag(news.kind), news.text),
    news?.changes && element("p", {}, news.changes),
    job.moves?.map(({ kind, text }) => element("p", {}, moveTag(kind), text)),
    job.warnings?.map((text) => element("p", { class: "notice" }, `Warning: ${text}`)),
    part("Blocked by", blocker && [outcomeLink(blocker), blocker.error && errorText(blocker.error)]),
  ];
}

function fillPanel(job) {
  const recent = element("div", { id: "recent" });
  if (hasHistory) pastResults().then((past) => replace(recent, historyOfJob(job, past)));
  return [
    jobSummary(job),
    commandBox("Run it again", job.rerun),
    part("Tests", job.tests && testsOfJob(job)),
    part("Curves", job.curves?.map(curveChart)),
    part("Where it stood", job.stacks?.map(stackBox)),
    attemptsOf(job),
    part("Metrics", metricsOf(job)),
    part("Reference", job.reference && outcomeLink(job.reference)),
    part("Files", job.agreed?.map(faint)),
    part("Recent runs", hasHistory && recent),
    part("Variants", linkList(report.jobs.filter((other) => other.reference === job))),
    part("It blocked", linkList(report.jobs.filter((other) => other.blocker === job))),
    commandBox("Command", job.command),
    factsOf(job),
    part("Axes", pairs([...job.params])),
  ];
}

function showPanel() {
  const panel = byId("detail");
  const wasOpen = !panel.hidden;
  panel.hidden = !view.has("job");
  document.querySelector(".open")?.classList.remove("open");
  if (panel.hidden) {
    if (wasOpen) opener?.focus({ preventScroll: true });
    return;
  }
  const job = report.jobs.find(({ id }) => id === view.get("job"));
  if (job && opener?.dataset.job === String(job.place)) opener.classList.add("open");
  const badge = job && element("span", { class: `badge ${job.outcome}` }, job.outcome);
  replace(
    panel,
    element("div", { class: "headline" }, badge, button({ click: closeJob }, "Close")),
    job ? fillPanel(job) : faint(`This run has no job ${view.get("job")}`),
  );
  panel.scrollTop = 0;
  for (const box of panel.querySelectorAll(".output")) box.scrollTop = box.scrollHeight; // Errors are at the end.
  panel.focus({ preventScroll: true });
}

function openJob(target) {
  if (!byId("detail").contains(target)) opener = target.matches("tr") ? target.querySelector("a") : target;
  go({ job: jobAt(target.dataset.job).id });
}

function closeJob() {
  if (view.has("job")) go({ job: null });
}
