// Formatting of numbers, times and identifiers for display.
const MISSING_TEXT = "–";

function memoiseFunction(compute) {
  const cache = new Map();
  return (key) => cache.get(key) ?? cache.set(key, compute(key)).get(key);
}

const getNumberFormat = memoiseFunction(
  (decimals) =>
    new Intl.NumberFormat("en", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
    }),
);
const formatNumber = (value, decimals = 0) =>
  Number.isFinite(value) ? getNumberFormat(decimals).format(value) : MISSING_TEXT;
const formatPercent = (fraction) =>
  fraction == null ? MISSING_TEXT : `${formatNumber(100 * fraction)}%`;
const pluraliseNoun = (count, noun) => (count === 1 ? noun : `${noun}s`);
const formatCount = (count, noun) => `${formatNumber(count)} ${pluraliseNoun(count, noun)}`;

function formatDistance(metres) {
  if (metres == null) return MISSING_TEXT;
  return metres < 995
    ? `${formatNumber(metres)} m`
    : `${formatNumber(metres / 1000, metres < 1e5 ? 1 : 0)} km`;
}

function formatDuration(seconds) {
  if (!Number.isFinite(seconds)) return MISSING_TEXT;
  if (seconds < 90) return `${formatNumber(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60
    ? `${minutes} min`
    : `${formatNumber(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

// The Swedish locale formats a time as 2026-03-01 14:05:09.
const getDateTimeFormat = memoiseFunction(
  (timeZone) =>
    new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "medium" }),
);
const formatDateTime = (timeS, timeZone) =>
  timeS == null ? MISSING_TEXT : getDateTimeFormat(timeZone).format(timeS * 1000);
const formatTimeOfDay = (timeS, timeZone) => formatDateTime(timeS, timeZone).split(" ").at(-1);

// Converts "fuel_station" to "Fuel station".
const formatIdentifier = (name) =>
  name && name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
// Replaces the underscores in the categories of "Esso (fuel_station); bus_stop", but not in names.
const formatPoiList = (text) =>
  text?.replace(/(?<=\(|^|; )[a-z]+(_[a-z]+)+(?=\)|;|$)/g, (category) =>
    category.replaceAll("_", " "),
  );
const formatStreet = (row) => row.street ?? "Unnamed road";
// A page's longitudes may be unwrapped beyond 180°.
const formatPosition = ([lat, lon]) =>
  `${lat.toFixed(4)}, ${(lon - 360 * Math.round(lon / 360)).toFixed(4)}`;
const formatStopLocation = (stop) => stop.place ?? stop.street ?? formatPosition(stop.shape[0]);

const LIMIT_SOURCE_TEXTS = {
  default: "national default",
  default_unlimited: "no limit, by national default",
  unlimited: "no limit",
  vehicle: "vehicle limit",
  conditional: "posted, conditional",
};
const formatLimitSource = (source) =>
  source ? (LIMIT_SOURCE_TEXTS[source] ?? "posted") : MISSING_TEXT;
