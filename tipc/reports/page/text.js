// Numbers as people read them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const number = (value) => WHOLE.format(value);
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const short = (value, digits = 6) => String(Number(value.toPrecision(digits)));
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const exact = (value) => (value === null ? "NaN or infinite" : String(value));
const signed = (value, digits) => (value > 0 ? "+" : "") + short(value, digits);
const percent = (share) => `${signed(share * 100, Math.abs(share) < 1 ? 2 : 3)}%`;
const bytes = (size) => (size >= 2 ** 30 ? `${(size / 2 ** 30).toFixed(1)} GB` : `${number(size / 2 ** 20)} MB`);

/** To four digits, but never short of the whole part, as in the other reports. */
function rounded(value) {
  if (value === null) return "NaN";
  return Math.abs(value) >= 1000 && Math.abs(value) < 1e15 ? number(value) : short(value, 4);
}

function duration(seconds) {
  if (seconds < 60) return `${short(seconds, 3)} s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
