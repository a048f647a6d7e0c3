// Builds the filter controls. They are built only once, so that they keep the focus, and they follow the address.

const MOST_OPTIONS = 500;
const TYPING_PAUSE = 150; // This is in milliseconds.
const controls = []; // A control's `follow` updates it, and tells whether it now shows an active filter.
const reachable = new Map(); // For each filter, this caches the jobs that pass all the others. Null means all.

/** Tells whether the job passes every filter but the one with this key. */
function isShown(key, job) {
  if (!reachable.has(key)) {
    reachable.set(key, activeFilters().some(([other]) => other !== key) ? new Set(matching(key)) : null);
  }
  return reachable.get(key)?.has(job) ?? true;
}

const shownAmong = (key, jobs) => jobs.filter((job) => isShown(key, job));

/** Builds a button that sets a filter. `content` builds its label around the number of jobs that it would show. */
function toggle(key, value, members, content) {
  const count = element("b");
  const node = button({ click: () => flip(key, value) }, content(count));
  const follow = () => {
    const found = shownAmong(key, members).length;
    count.textContent = number(found);
    node.classList.toggle("empty", !found);
    node.ariaPressed = String(view.get(key) === value);
    return view.get(key) === value;
  };
  controls.push({ key, follow });
  follow();
  return node;
}

function textFilter(key, attributes) {
  let timer = null;
  let typed = false; // Text that is typed in one go makes one entry in the browser's history.
  const apply = () => {
    timer = null;
    go({ [key]: box.value || null }, typed && view.has(key));
    typed = true;
  };
  const input = () => {
    clearTimeout(timer);
    timer = setTimeout(apply, TYPING_PAUSE);
  };
  const blur = () => {
    clearTimeout(timer);
    if (timer) apply();
    typed = false;
  };
  const box = element("input", { type: "search", ...attributes, input, blur });
  const follow = () => {
    if (!timer) box.value = view.get(key) ?? "";
    return box.value !== "";
  };
  controls.push({ key, follow });
  return box;
}

function valueFilter(key, label, values) {
  if (values.length > MOST_OPTIONS)
    return textFilter(key, { "aria-label": label, placeholder: `${label}: exact value` });
  const texts = [`${label}: all`, ...values.map((value) => `${label}=${value}`)];
  const select = chooser(label, texts, 0, (place) => go({ [key]: values[place - 1] ?? null }));
  const follow = () => {
    select.selectedIndex = values.indexOf(view.get(key)) + 1;
    select.title = texts[select.selectedIndex];
    return select.classList.toggle("set", select.selectedIndex > 0);
  };
  controls.push({ key, follow });
  return select;
}

function buildFilters() {
  const outcomes = [...grouped(worstFirst(report.jobs), (job) => job.outcome)].map(([outcome, jobs]) =>
    toggle("outcome", outcome, jobs, (count) => [dot(outcome), count, ` ${outcome}`]),
  );
  const steps = [...new Set(report.jobs.map((job) => job.step))];
  const axes = [...ranks].filter(([, values]) => values.size > 1);
  const clear = () => {
    go(Object.fromEntries(activeFilters().map(([key]) => [key, null])));
    byId("filters").querySelector("button, input").focus({ preventScroll: true });
  };
  replace(
    byId("filters"),
    outcomes,
    steps.length > 1 && valueFilter("step", "step", steps),
    axes.map(([axis, values]) => valueFilter(AXIS + axis, axis, [...values.keys()])),
    textFilter("search", { id: "search", placeholder: "Search", "aria-label": "Search the jobs" }),
    element("span", { id: "chips", tabindex: -1 }),
    element("span", { id: "shown", class: "faint", role: "status" }),
    button({ id: "clear", click: clear }, "Clear"),
  );
}

/** Updates the controls. A filter that none of them shows, such as an error, gets a chip. */
function followFilters(jobs) {
  reachable.clear();
  const shown = new Set(controls.filter(({ follow }) => follow()).map(({ key }) => key));
  const filters = activeFilters();
  const chip = ([key, value]) =>
    button(
      { class: "set", title: `Remove this filter: ${value}`, click: () => go({ [key]: null }) },
      `${clipped(`${key.replace(AXIS, "")}: ${value}`, 40)} ×`,
    );
  replace(byId("chips"), filters.filter(([key]) => !shown.has(key)).map(chip));
  byId("shown").textContent = (filters.length ? `${number(jobs.length)} of ` : "") + counted(report.jobs.length, "job");
  byId("clear").hidden = !filters.length;
}
