// The top of the page: the shares of the outcomes, what is new, and the errors.

const FIRST_CAUSES = 6;

const sentence = (parts) => parts.map((text, place) => (place % 2 ? element("code", {}, text) : text));
const newsTag = (kind, count = "") =>
  element("span", { class: `tag news-${kind}` }, `${count} ${NEWS[kind].tag}`.trim());

const moveTag = (kind) => element("span", { class: `tag news-${kind}` }, kind);

/** The jobs that have news by its kind, the most pressing first. */
const byNews = (jobs) =>
  grouped(
    jobs.filter((job) => job.news).sort((one, other) => urgency(one) - urgency(other)),
    (job) => job.news.kind,
  );

function showShares() {
  const outcomes = grouped(worstFirst(report.jobs), (job) => job.outcome);
  const shares = [...[...outcomes].map(([outcome, jobs]) => [outcome, jobs.length]), ["unfinished", report.unfinished]];
  const share = ([outcome, size]) => size && element("div", { class: outcome, style: `flex: ${size}`, title: outcome });
  replace(byId("shares"), shares.map(share));
}

function newsTile(key, kind, jobs, heading, ...stories) {
  const attributes = { class: `card tile news-${kind}`, title: "Show only these jobs" };
  const body = element("div", {}, element("strong", {}, heading), stories.map((story) => faint(story)));
  return toggle(key, kind, jobs, attributes, (count) => [count, body]);
}

function commonestStory(jobs, field) {
  const stories = [...grouped(jobs, (job) => job.news[field])].filter(([text]) => text);
  const [text, { length }] = stories.sort(([, one], [, other]) => other.length - one.length)[0] ?? ["", jobs];
  return length < jobs.length ? `${number(length)} of them: ${text}` : text;
}

function showNews() {
  const kinds = byNews(report.jobs);
  const failures = [...kinds].map(([kind, jobs]) => {
    const stories = ["text", "changes"].map((field) => commonestStory(jobs, field));
    return newsTile("news", kind, jobs, NEWS[kind].heading, ...stories.filter(Boolean));
  });
  const metrics = Object.entries(MOVES).map(([kind, heading]) => {
    const jobs = report.jobs.filter((job) => moveOf(job, kind));
    const [biggest] = jobs.map((job) => moveOf(job, kind)).sort((one, other) => one.rank - other.rank);
    const story = biggest && (jobs.length > 1 ? "largest: " : "") + biggest.text;
    return story && newsTile("metrics", kind, jobs, heading, story);
  });
  const isCalm = hasHistory && !kinds.has("new") && !kinds.has("first");
  const calm = element("strong", {}, report.unfinished ? "No new failure so far" : "No new failure");
  replace(byId("news"), isCalm && element("div", { class: "card tile" }, calm), failures, metrics);
}

function showCauses() {
  const card = ({ error, findings, jobs }) => {
    const tags = [...byNews(jobs)].map(([kind, { length }]) =>
      newsTag(kind, length < jobs.length ? number(length) : ""),
    );
    const lines = findings.map((parts) => element("p", {}, sentence(parts)));
    const body = element("div", {}, tags, element("span", { class: "id error" }, clipped(error, 400)), lines);
    const attributes = { class: "card tile cause", title: "Show only these failures" };
    return toggle("error", error, jobs, attributes, (count) => [count, body]);
  };
  const isNew = (group) => group.jobs.some((job) => job.news?.kind === "new");
  const cards = element("div", { class: "causes" });
  const more = paged(
    cards,
    [...report.groups].sort((one, other) => isNew(other) - isNew(one)),
    FIRST_CAUSES,
    card,
  );
  const general = report.overall.map((parts) => element("p", {}, "Whatever the error, ", sentence(parts)));
  replace(byId("causes"), cards, more, general, report.notes.length > 0 && faint(report.notes.join(" · ")));
}

function showContents() {
  const link = (section) => {
    const click = () => {
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    };
    return button({ class: "link", click }, section.querySelector("h2").textContent);
  };
  replace(byId("contents"), [...document.querySelectorAll("main section:not([hidden])")].map(link));
}
