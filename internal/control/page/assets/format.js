// Turns figures into short text.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n.rawJSON ?? n);
export const compact = (n) => rough.format(n);
export const rate = (n, noun = "") => `${compact(n < 10 ? Math.round(n * 10) / 10 : Math.round(n))}${noun && ` ${noun}`}/s`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const json = (value) => JSON.stringify(value, null, 2);

// inUnits writes n in the largest unit that it reaches. Each unit is a multiple of the one before.
function inUnits(n, units) {
  let unit;
  for (const [name, factor] of units) {
    if (unit && n < factor) break;
    [n, unit] = [n / factor, name];
  }
  return `${n < 10 ? Number(n.toPrecision(2)) : Math.round(n)}\u00a0${unit}`;
}

export const bytes = (n) => inUnits(n, [["B", 1], ["KiB", 1024], ["MiB", 1024], ["GiB", 1024], ["TiB", 1024]]);
export const duration = (ms) => inUnits(ms, [["ms", 1], ["s", 1000], ["min", 60], ["h", 60], ["d", 24]]);

// A checkpoint's duration comes in whole milliseconds.
export const wholeMillis = (ms) => (ms < 1 ? "under 1\u00a0ms" : duration(ms));

// All times are shown in UTC, like those of the weir command. A watermark can be beyond any date.
export function moment(time) {
  const date = new Date(time.rawJSON ? NaN : time);
  return Number.isNaN(date.getTime()) ? "the end of time" : `${date.toISOString().slice(0, -5).replace("T", " ")} UTC`;
}

export const clock = (time) => moment(time).slice(-12, -4);
export const lag = (ms) => `${duration(Math.abs(ms))} ${ms < 0 ? "ahead of" : "behind"} the clock`;

// splitError parts an error's message from the stack that a panic adds after an empty line.
export function splitError(text) {
  const at = text.indexOf("\n\ngoroutine ");
  return at < 0 ? { message: text } : { message: text.slice(0, at), stack: text.slice(at + 2) };
}
