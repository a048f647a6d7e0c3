// The view lives in the address, as in #outcome=failed&axis.model=vit&job=ID. Controls only ever change the address,
// and the page is drawn from it, so reloading, sharing and going back all give the same view.

const currentView = () => new URLSearchParams(location.hash.slice(1));
let view = currentView();

/** Changes keys in the address, and redraws. A null value removes its key. `amend` adds no browser history entry. */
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

/** Builds a link to a job. A plain click opens the job's panel, and the `href` is for opening it in a new tab. */
const jobLink = (job, ...children) =>
  element("a", { href: `#${new URLSearchParams({ job: job.id })}`, "data-job": job.place }, children);

/** Shows a job's id, and lets the line break after each part of it. */
const idText = (job) =>
  element(
    "span",
    { class: "id" },
    job.id.split(/(?<=:)/).map((part) => [part, element("wbr")]),
  );
