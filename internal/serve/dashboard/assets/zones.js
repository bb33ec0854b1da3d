// Exact times, read and written in this browser's time zone or in UTC.

export const localZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {string | undefined} timeZone */
const exactFormat = (timeZone) => new Intl.DateTimeFormat("en-GB", {
  timeZone, day: "numeric", month: "short", year: "numeric",
  hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3, timeZoneName: "short",
});
const localFormat = exactFormat(undefined);
const utcFormat = exactFormat("UTC");

/** To the millisecond, since many points can share a second. @param {string} time @param {boolean} inUTC */
export const exact = (time, inUTC) => (inUTC ? utcFormat : localFormat).format(new Date(time));

/** @param {string} time */
export const inBothZones = (time) => (exact(time, false) === exact(time, true) ? exact(time, true) : `${exact(time, false)} (${exact(time, true)})`);

/** The value of a datetime-local field that shows a moment. @param {number} moment @param {boolean} inUTC */
export function toField(moment, inUTC) {
  const ahead = inUTC ? 0 : -new Date(moment).getTimezoneOffset() * 60_000;
  return new Date(moment + ahead).toISOString().slice(0, 19);
}

/** A local time that comes twice, when the clocks go back, is read as the first. @param {string} value @param {boolean} inUTC */
export const fromField = (value, inUTC) => new Date(inUTC ? `${value}Z` : value).toISOString();
