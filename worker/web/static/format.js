// Numbers and times as the viewer's browser writes them. The page is in English, so only its region counts.

const LOCALE = navigator.languages.find((language) => /^en\b/.test(language)) ?? "en-GB";
export const NONE = "–";
export const POLARITIES = ["positive", "neutral", "negative"];

function number(options, unit = "") {
  const format = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0, ...options });
  return (value) =>
    value === null || value === undefined ? NONE : format.format(value).replace("-", "−") + unit;
}

const TENTHS = { minimumFractionDigits: 1, maximumFractionDigits: 1 };
export const count = number({});
export const tenths = number(TENTHS);
export const percent = number(TENTHS, "%");
export const signed = number({ signDisplay: "exceptZero" });
export const signedTenths = number({ ...TENTHS, signDisplay: "exceptZero" });
export const plural = (n, noun, many = `${noun}s`) => `${count(n)} ${n === 1 ? noun : many}`;

const CLOCK = { hour: "numeric", minute: "2-digit" };
const DATE = { day: "numeric", month: "short" };
const dates = (options) => new Intl.DateTimeFormat(LOCALE, options);
const time = (format) => (moment) => format.format(new Date(moment));
const DATE_AND_CLOCK = dates({ ...DATE, ...CLOCK });
const WITH_YEAR = dates({ ...DATE, ...CLOCK, year: "numeric" });

export const clock = time(dates(CLOCK));
export const day = time(dates(DATE));
export const weekday = time(dates({ ...DATE, weekday: "short", year: "numeric" }));

const fitting = (moment) =>
  new Date(moment).getFullYear() === new Date().getFullYear() ? DATE_AND_CLOCK : WITH_YEAR;
export const dayAndClock = (moment) => fitting(moment).format(new Date(moment));
export const period = ({ start, end }) => fitting(start).formatRange(new Date(start), new Date(end));

export function ago(moment, now = Date.now()) {
  const seconds = (new Date(now) - new Date(moment)) / 1000;
  if (seconds < 5) return "just now";
  const [size, unit] = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ].find(([size]) => seconds >= size);
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const words = (label) =>
  (label === label.toUpperCase() ? capital(label.toLowerCase()) : label).replaceAll("_", " ");

/** FOOD#STYLE_OPTIONS is "Food · Style options", and PRICE#GENERAL is "Price". */
export const aspectName = (label) =>
  label
    .replace(/(.)#GENERAL$/, "$1")
    .split("#")
    .map(words)
    .join(" · ");
export const attributeName = (label) => words(label.slice(label.indexOf("#") + 1));
