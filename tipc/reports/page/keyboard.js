// Handles the keys that a browser does not handle by itself.

const ARROWS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

function onKey(event) {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (key === "Escape") {
    showTip(null);
    closeJob();
  } else if (key === "Tab" && !byId("detail").hidden) {
    keepInPanel(event);
  } else if (key === "/" && !target.matches("input, select") && byId("detail").hidden) {
    event.preventDefault();
    byId("search").focus();
  } else if (key in ARROWS && target.closest(".block")) {
    event.preventDefault();
    moveInBlock(target, key);
  } else if ((key === "Enter" || key === " ") && target.matches(".cell")) {
    event.preventDefault();
    openJob(target);
  }
}

/** Keeps the focus in the open panel, since it could not be seen on the page underneath. */
function keepInPanel(event) {
  const stops = [...byId("detail").querySelectorAll("a, button:not([hidden]), summary, [tabindex]")];
  const [edge, next] = event.shiftKey ? [stops[0], stops.at(-1)] : [stops.at(-1), stops[0]];
  if (event.target !== edge && byId("detail").contains(event.target.parentNode)) return;
  event.preventDefault();
  next.focus();
}

/** Moves the focus within a grid. Left and right follow the reading order, and up and down stay in the column. */
function moveInBlock(from, key) {
  const stops = [...from.closest(".block").querySelectorAll(".cell, button")];
  const place = stops.indexOf(from);
  const ahead = ARROWS[key] > 0 ? stops.slice(place + 1) : stops.slice(0, Math.max(place, 0)).reverse();
  const boxOf = (stop) => (stop.closest("th") ?? stop).getBoundingClientRect();
  const { left, right } = boxOf(from);
  const inColumn = (stop) => boxOf(stop).left < right - 1 && boxOf(stop).right > left + 1;
  const next = key === "ArrowUp" || key === "ArrowDown" ? ahead.find(inColumn) : ahead[0];
  if (!next) return;
  from.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

/** Labels a cell for screen readers when it gets the focus, since labelling all cells would slow the page down. */
function onFocus({ target }) {
  if (target.matches(".cell")) target.ariaLabel = jobTip(jobAt(target.dataset.job));
  if (target.matches("div.cell")) target.role = "button";
  showTip(target.matches(":focus-visible") ? target : null);
}
