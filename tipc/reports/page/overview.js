// Draws the top of the page: the shares of the outcomes, what is new, the slowdowns and the errors.
// The shares cover the whole run. Everything else covers only the jobs that pass the filters.

const FIRST_CAUSES = 6;
const FIRST_SLOWDOWNS = 4;
const MOST_STORIES = 2;

FILTERS.set("slowdown", (key) => {
  const moves = report.slowdowns.filter((slowdown) => slowdown.key === key).flatMap((slowdown) => slowdown.moves);
  const members = new Set(moves.map((move) => move.job));
  return (job) => members.has(job);
});

const sentence = (parts) => parts.map((text, place) => (place % 2 ? element("code", {}, text) : text));
const newsTag = (kind, count = "") =>
  element("span", { class: `tag news-${kind}` }, `${count} ${NEWS[kind].tag}`.trim());
const moveTag = (kind) => element("span", { class: `tag news-${kind}` }, kind);

function showShares() {
  const outcomes = grouped(worstFirst(report.jobs), (job) => job.outcome);
  const shares = [...[...outcomes].map(([outcome, jobs]) => [outcome, jobs.length]), ["unfinished", report.unfinished]];
  const share = ([outcome, size]) => size && element("div", { class: outcome, style: `flex: ${size}`, title: outcome });
  replace(byId("shares"), shares.map(share));
}

/** Builds a card that sets a filter. Its count is how many jobs a click would show. */
function filterCard(key, value, kind, count, ...body) {
  const attributes = { class: `card tile ${kind}`, title: "Show only these jobs", "data-key": `${key}=${value}` };
  return button(
    { ...attributes, "aria-pressed": view.get(key) === value, click: () => flip(key, value) },
    element("b", {}, number(count)),
    element("div", {}, body),
  );
}

/** Builds lines that say since when some jobs have failed, new failures first. Jobs with one answer share a line. */
function storyLines(all) {
  const rank = (news) => NEWS_KINDS.indexOf(news.kind);
  const stories = [...grouped(all.filter(Boolean), (news) => news)];
  stories.sort(([one, ones], [other, others]) => rank(one) - rank(other) || others.length - ones.length);
  const line = ([{ kind, text, changes }, { length }]) => [
    element("p", { class: "past" }, newsTag(kind, length < all.length ? number(length) : ""), text),
    kind === "new" && changes && element("p", { class: "past" }, changes),
  ];
  const rest = stories.slice(MOST_STORIES).flatMap(([, same]) => same).length;
  return [stories.slice(0, MOST_STORIES).map(line), rest > 0 && faint(`and ${number(rest)} with another past`)];
}

function showNews() {
  const jobs = shownAmong("news", report.jobs);
  const kinds = grouped(jobs, (job) => job.news?.kind);
  const failures = NEWS_KINDS.filter((kind) => kinds.has(kind)).map((kind) => {
    const own = kinds.get(kind);
    // A failure's history is shown on its error's card instead.
    const story = kind === "fixed" && own.every((job) => job.news === own[0].news) && faint(own[0].news.text);
    return filterCard("news", kind, `news-${kind}`, own.length, element("strong", {}, NEWS[kind].heading), story);
  });
  const moves = grouped(
    report.moves.filter((move) => isShown("metrics", move.job)),
    (move) => move.kind,
  );
  const metrics = Object.entries(MOVES).map(([kind, heading]) => {
    const own = moves.get(kind);
    if (!own) return null;
    const story = kind !== "worse" && faint((own.length > 1 ? "largest: " : "") + own[0].text);
    const { size } = new Set(own.map((move) => move.job));
    return filterCard("metrics", kind, `news-${kind}`, size, element("strong", {}, heading), story);
  });
  replace(byId("news"), !kinds.has("new") && !kinds.has("first") && calmTile(jobs), failures, metrics);
}

/** Builds the "No new failure" tile. If some jobs did not run or are filtered out, it counts the rest. */
function calmTile(jobs) {
  const ended = jobs.filter((job) => job.outcome !== "cancelled").length;
  if (!hasHistory || !ended) return null;
  const these = ended > 1 ? `these ${number(ended)} jobs` : "this job";
  const heading = byId("scope") || ended < report.jobs.length ? `No new failure in ${these}` : "No new failure";
  const caveat = byId("scope")?.matches(".incomplete") && faint("Nothing is known of the jobs that are missing.");
  return element("div", { class: "card tile" }, element("div", {}, element("strong", {}, heading), caveat));
}

function showSlowdowns() {
  const card = ([{ key, name, size, where, since, moves: all }, moves]) => {
    const range = [...new Set([moves.at(-1).percent, moves[0].percent])].join(" to ");
    const isWhole = moves.length === all.length || !moves[0].percent;
    const title = moves.length === 1 ? moves[0].text : `${name} ${isWhole ? size : range}`;
    const place = moves.length === 1 ? idText(moves[0].job) : sentence(where);
    const body = [element("strong", {}, title), " in ", place, since && element("p", { class: "past" }, since)];
    return filterCard("slowdown", key, "slowdown", moves.length, body);
  };
  const shown = report.slowdowns
    .map((slowdown) => [slowdown, slowdown.moves.filter((move) => isShown("slowdown", move.job))])
    .filter(([, moves]) => moves.length);
  const cards = element("div", { class: "causes" });
  replace(byId("slowdowns"), shown.length > 0 && [cards, paged(cards, shown, FIRST_SLOWDOWNS, card)]);
}

/** Names the axis values that the jobs share. An error's card shows this when a filter hides some of its jobs. */
function sharedValues(jobs) {
  const isShared = ([axis, value]) => ranks.get(axis).size > 1 && jobs.every((job) => job.params.get(axis) === value);
  const subject = jobs.length > 1 ? `these ${number(jobs.length)} have ` : "this one has ";
  const shared = [...jobs[0].params].filter(isShared);
  const parts = shared.flatMap((pair, place) => [place ? " and " : subject, pair.join("=")]);
  return parts.length ? [parts] : [];
}

function consequences(followers) {
  const variants = followers.filter((job) => !job.blocker).length;
  const parts = [
    variants < followers.length && `${counted(followers.length - variants, "job")} did not run`,
    variants && `${counted(variants, "variant")} failed for want of a reference`,
  ];
  return followers.length > 0 && element("p", {}, `as a result, ${parts.filter(Boolean).join(" and ")}`);
}

function causeCard({ group, jobs, followers, stories }) {
  const isWhole = jobs.length === group.jobs.length;
  const text = isWhole || group.tests.length || !jobs.length ? group.error : jobs[0].error;
  const error = element("span", { class: "id error" }, clipped(text, 400));
  if (!jobs.length) {
    const body = element("div", {}, error, faint("in jobs that are filtered out"), consequences(followers));
    return element("div", { class: "card tile cause" }, element("b", {}, number(followers.length)), body);
  }
  const findings = (isWhole ? group.findings : sharedValues(jobs)).map((parts) => element("p", {}, sentence(parts)));
  const body = [error, findings, consequences(followers), storyLines(stories)];
  return filterCard("error", group.error, "cause", jobs.length, body);
}

function showCauses() {
  const causes = report.groups.flatMap((group) => {
    const [jobs, followers] = [group.jobs, group.followers].map((members) => shownAmong("error", members));
    const storyOf = (job) => (group.test ? failedTests(job).find(({ name }) => name === group.test) : job)?.news;
    return jobs.length || followers.length ? { group, jobs, followers, stories: jobs.map(storyOf) } : [];
  });
  const isNew = ({ stories }) => stories.some((news) => news?.kind === "new");
  causes.sort((one, other) => isNew(other) - isNew(one));
  const cards = element("div", { class: "causes" });
  const ofWholeRun = !activeFilters().length && [
    report.overall.map((parts) => element("p", {}, "Whatever the error, ", sentence(parts))),
    report.notes.length > 0 && faint(report.notes.join(" · ")),
  ];
  replace(byId("causes"), cards, paged(cards, causes, FIRST_CAUSES, causeCard), ofWholeRun);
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
