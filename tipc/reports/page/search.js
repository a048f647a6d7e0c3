// Decides which jobs the filters in the address let through.

const AXIS = "axis.";

/** Maps each key to a function that turns the key's value into a test of a job. */
const FILTERS = new Map([
  ["outcome", (outcome) => (job) => job.outcome === outcome],
  ["news", (kind) => (job) => job.news?.kind === kind],
  ["metrics", (kind) => (job) => moveOf(job, kind)],
  ["step", (step) => (job) => job.step === step],
  ["test", (name) => (job) => failedTests(job).some((test) => test.name === name)],
  ["error", hasError],
  ["search", hasWords],
]);

const activeFilters = () => [...view].filter(([key]) => FILTERS.has(key) || key.startsWith(AXIS));

/** Returns the jobs that pass every filter but the one with the key `ignored`. */
function matching(ignored) {
  const onAxis = (axis, value) => (job) => job.params.get(axis) === value;
  return activeFilters()
    .filter(([key]) => key !== ignored)
    .map(([key, value]) => FILTERS.get(key)?.(value) ?? onAxis(key.slice(AXIS.length), value))
    .reduce((jobs, test) => jobs.filter(test), report.jobs);
}

/**
 * Scrolls the list of jobs up to the filter bar after a search.
 * On a phone the bar would scroll out of sight, so there it scrolls the search box to the top instead.
 */
function showMatches() {
  const [bar, list] = [byId("filters"), byId("jobs").closest("section")];
  if (getComputedStyle(bar).position === "sticky") scrollBy(0, list.getBoundingClientRect().top - bar.offsetHeight);
  else scrollBy(0, byId("search").getBoundingClientRect().top - 8);
}

function hasError(error) {
  const members = new Set(report.groups.filter((group) => group.error === error).flatMap((group) => group.jobs));
  return (job) => members.has(job);
}

/**
 * Returns a test of whether a job contains every word and quoted phrase of a search.
 * If the words match any job's name, only names are searched. Otherwise `fp16` would find jobs that print `fp16=False`.
 */
function hasWords(text) {
  const words = [...text.toLowerCase().matchAll(/"([^"]+)"|\S+/g)].map(([word, phrase]) => phrase ?? word);
  const within = (textOf) => (job) => words.every((word) => textOf(job).includes(word));
  return !text.includes('"') && report.jobs.some(within(nameOf)) ? within(nameOf) : within(wholeTextOf);
}

const searchable = (parts) => parts.flat(2).join("\n").toLowerCase();
const nameOf = (job) => (job.name ??= searchable([job.id, job.outcome, [...job.params].map((pair) => pair.join("="))]));

function wholeTextOf(job) {
  return (job.wholeText ??= searchable([
    [nameOf(job), job.command, job.error, job.reason, job.tail, job.node, job.warnings],
    job.earlier?.map(({ error, tail }) => [error, tail]),
    failedTests(job).map(({ name, message }) => [name, message]),
  ]));
}
