// Shows the tests inside jobs: each test across the jobs, and all the tests of one job.

const FIRST_TESTS = 8;
const TEST_STATUSES = ["failed", "passed", "skipped"];

/** Lists the tests. Those that failed most often come first, and then the slowest. */
function showTests(jobs) {
  const cases = jobs.flatMap((job) => job.tests?.map((test) => ({ ...test, job })) ?? []);
  if (!cases.length) return replace(byId("suite"), faint("None of these jobs has tests."));
  const tests = [...grouped(cases, (test) => test.name)].map(([name, runs]) => ({
    name,
    message: runs.find((test) => test.status === "failed")?.message,
    stories: runs.filter((test) => test.status === "failed").map((test) => test.news),
    counts: TEST_STATUSES.map((status) => runs.filter((test) => test.status === status && !test.job.reused).length),
    reused: runs.filter((test) => test.job.reused).length,
    longest: largest(runs.map((test) => test.seconds)),
  }));
  tests.sort((one, other) => other.counts[0] - one.counts[0] || other.longest - one.longest);
  const titles = [...TEST_STATUSES, ...(tests.some((test) => test.reused) ? ["reused"] : [])];
  const figure = (title, text) => element("td", { class: "number", "data-title": title }, text);
  const row = ({ name, message, stories, counts, reused, longest }) => {
    const title = "Show only the jobs in which it failed";
    const filter = { class: "link id", title, "data-key": name, click: () => flip("test", name) };
    return element(
      "tr",
      {},
      element("td", { class: "column-job id" }, counts[0] ? [dot("failed"), button(filter, name)] : name),
      element("td", { class: "column-reason" }, clipped(message ?? "", 160), storyLines(stories)),
      [...counts, reused].slice(0, titles.length).map((count, place) => figure(titles[place], count && number(count))),
      figure("longest", duration(longest)),
    );
  };
  const figures = [...titles, "longest"].map((title) => element("th", { class: "number" }, title));
  const head = headings("test", "error");
  fill(head.firstChild, {}, figures);
  replace(byId("suite"), pagedTable({ class: "list stacked" }, head, tests, FIRST_TESTS, row));
}

function testsOfJob(job) {
  const line = ({ name, status, seconds, message, details, news }) =>
    element(
      "div",
      { class: "test" },
      dot(status),
      element("span", { class: "id" }, name),
      element("span", { class: "faint" }, ` ${status}, ${duration(seconds)}`),
      message && element("p", { class: status === "failed" ? "id error" : "faint" }, message),
      news && storyLines([news]),
      details && element("details", {}, element("summary", {}, "Traceback"), element("pre", {}, details)),
    );
  const order = (one, other) => TEST_STATUSES.indexOf(one.status) - TEST_STATUSES.indexOf(other.status);
  const list = element("div", { id: "tests" });
  return [list, paged(list, [...job.tests].sort(order), FIRST_TESTS, line)];
}
