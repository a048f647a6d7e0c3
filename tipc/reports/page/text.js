// Formats numbers for people to read.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const number = (value) => WHOLE.format(value);
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const short = (value, digits = 6) => String(Number(value.toPrecision(digits)));
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const bytes = (size) => (size >= 2 ** 30 ? `${(size / 2 ** 30).toFixed(1)} GB` : `${number(size / 2 ** 20)} MB`);

/** Formats a number that has no job. For a job's metric, `figureOf` knows how many digits were printed. */
const rounded = (value) => (value === null ? "NaN" : short(value, 12));

function duration(seconds) {
  if (seconds < 60) return `${short(seconds, 3)} s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
