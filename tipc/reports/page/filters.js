// The controls that narrow the page down: errors, outcomes, steps, axis values and text.

const MOST_OPTIONS = 500;
const FIRST_CAUSES = 6;
const tests = new Map(); // for each control that is set, what a job must meet

const filtered = (jobs) => [...tests.values()].reduce((rest, test) => rest.filter(test), jobs);
const sentence = (parts) => parts.map((text, place) => (place % 2 ? element("code", {}, text) : text));

function setTest(name, test) {
  if (test) tests.set(name, test);
  else tests.delete(name);
  showResults();
}

/** One of a set of buttons, of which at most one is down. */
function toggle(name, test, attributes, ...children) {
  const click = () => {
    const wasDown = button.ariaPressed === "true";
    for (const other of document.querySelectorAll(`[name="${name}"]`)) other.ariaPressed = "false";
    button.ariaPressed = String(!wasDown);
    setTest(name, !wasDown && test);
  };
  const button = element("button", { type: "button", name, "aria-pressed": false, click, ...attributes }, ...children);
  return button;
}

function showCauses({ groups, overall, notes }) {
  const card = ({ error, findings, jobs }) => {
    const members = new Set(jobs);
    const lines = findings.map((parts) => element("p", {}, sentence(parts)));
    const body = element("div", {}, element("div", { class: "id" }, error), lines);
    const attributes = { class: "card cause", title: "Show only these failures" };
    return toggle("cause", (job) => members.has(job.place), attributes, element("b", {}, number(jobs.length)), body);
  };
  const cards = element("div", { class: "causes" });
  const addCards = (most) => {
    fill(cards, {}, groups.slice(cards.children.length, cards.children.length + most).map(card));
    more.textContent = `Show more of the ${counted(groups.length, "error")}`;
    more.hidden = cards.children.length === groups.length;
  };
  const more = element("button", { click: () => addCards(PAGE) });
  addCards(FIRST_CAUSES);
  const general = overall.map((parts) => element("p", {}, "Whatever the error, ", sentence(parts)));
  replace(byId("causes"), cards, more, general, notes.length > 0 && faint(notes.join(" · ")));
}

function valueFilter(name, label, values, valueOf) {
  const want = (value) => setTest(name, value !== undefined && ((job) => valueOf(job) === value));
  if (values.length > MOST_OPTIONS) {
    const input = ({ target }) => want(target.value || undefined);
    return element("input", { "aria-label": label, placeholder: `${label}: exact value`, input });
  }
  const select = chooser(label, [`${label}: all`, ...values.map((value) => `${label}=${value}`)], 0, (place) => {
    select.classList.toggle("set", place > 0);
    want(values[place - 1]);
  });
  return select;
}

function showFilters(report, ranks) {
  const outcomes = [...grouped(worstFirst(report.jobs), (job) => job.outcome)].map(([outcome, { length }]) =>
    toggle("outcome", (job) => job.outcome === outcome, {}, dot(outcome), `${number(length)} ${outcome}`),
  );
  const steps = [...new Set(report.jobs.map((job) => job.step))];
  const axes = [...ranks]
    .filter(([, values]) => values.size > 1)
    .map(([axis, values]) => valueFilter(`axis ${axis}`, axis, [...values.keys()], (job) => job.params.get(axis)));
  let typing;
  const input = ({ target }) => {
    const text = target.value.toLowerCase();
    const holds = (job) =>
      [job.id, job.command, job.reason, job.tail].some((part) => part?.toLowerCase().includes(text));
    clearTimeout(typing);
    typing = setTimeout(() => setTest("text", text && holds), 150);
  };
  const clear = () => {
    clearTimeout(typing);
    tests.clear();
    showCauses(report);
    showFilters(report, ranks);
    showResults();
  };
  replace(
    byId("filters"),
    outcomes,
    steps.length > 1 && valueFilter("step", "step", steps, (job) => job.step),
    axes,
    element("input", { type: "search", size: 12, placeholder: "Search", "aria-label": "Search the jobs", input }),
    element("span", { id: "shown", class: "faint", role: "status" }),
    element("button", { id: "clear", type: "button", click: clear }, "Clear"),
  );
}
