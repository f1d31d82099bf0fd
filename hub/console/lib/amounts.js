// Counts, money and waits, as people read them.

const NUMBERS = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number Such as 12.3K. */
export function roughly(number) {
  return SHORT.format(number);
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString("en", { day: "numeric", month: "short" });
}

/** @param {number} number */
export function count(number) {
  return NUMBERS.format(number);
}

/**
 * Cents, or three significant digits where that says more, so only nothing reads as $0.00.
 * @param {number} usd
 */
export function dollars(usd) {
  const digits = usd > 0 ? 2 - Math.floor(Math.log10(usd)) : 2;
  const maximumFractionDigits = Math.min(Math.max(digits, 2), 20);
  return `$${usd.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits })}`;
}

/** @param {number | null} usd */
export function cost(usd) {
  return typeof usd === "number" ? dollars(usd) : "cost unknown";
}

/** @param {import("./types.js").Usage} usage */
export function tokensOf({ input, output, cached }) {
  const ofThem = cached > 0 ? ` (${count(cached)} cached)` : "";
  return `${count(input)} tokens in${ofThem}, ${count(output)} out`;
}

/**
 * Rounded up to whole seconds.
 * @param {number} milliseconds
 */
export function duration(milliseconds) {
  const seconds = Math.ceil(milliseconds / 1000);
  const hours = seconds >= 3600 && `${Math.floor(seconds / 3600)} h`;
  const minutes = seconds >= 60 && `${Math.floor(seconds / 60) % 60} min`;
  return [hours, minutes, `${seconds % 60} s`].filter(Boolean).join(" ");
}
