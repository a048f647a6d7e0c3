// The view lives in the address, as in #outcome=failed&axis.model=vit&job=ID. Controls only ever change the address,
// and the page is drawn from it, so reloading, sharing and going back all give the same view.

const currentView = () => new URLSearchParams(location.hash.slice(1));
let view = currentView();

/** Sets these keys, or removes those whose value is null. With `amend`, Back skips the view that this one replaces. */
function go(changes, amend = false) {
  const next = currentView();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, value);
  }
  const address = new URL(location.href);
  address.hash = String(next);
  if (address.href !== location.href) history[amend ? "replaceState" : "pushState"](null, "", address);
  showView();
  if ("search" in changes && document.activeElement === byId("search")) showMatches();
}

const flip = (key, value) => go({ [key]: view.get(key) === value ? null : value });

/** Links to a job. A plain click opens it over the present view, and the address serves for a new tab. */
const jobLink = (job, ...children) =>
  element("a", { href: `#${new URLSearchParams({ job: job.id })}`, "data-job": job.place }, children);

/** Shows a job's id, and lets the line break after each part of it. */
const idText = (job) =>
  element(
    "span",
    { class: "id" },
    job.id.split(/(?<=:)/).map((part) => [part, element("wbr")]),
  );
