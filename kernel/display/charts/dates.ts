// Dates as the places of a plot's values.

import { types } from "node:util";
import { formatCount } from "../../base/numbers.js";
import { quote } from "../../base/validate.js";

const [MINUTE, DAY] = [60_000, 86_400_000];
const YEAR = 365 * DAY;

/** In milliseconds since 1970, and NaN where a date is missing or invalid. */
export function timesOf(operation: string, dates: ArrayLike<unknown>): Float64Array {
  const times = new Float64Array(dates.length);
  for (let at = 0; at < dates.length; at++) {
    const date = dates[at];
    if (!types.isDate(date) && date !== null && date !== undefined)
      throw new TypeError(`${operation}: x has dates, but its element ${formatCount(at)} is ${quote(date)}.`);
    times[at] = date?.getTime() ?? NaN;
  }
  return times;
}

/** Writes times in the local zone. Whole days of UTC, which `new Date("2024-01-31")` gives, are written in UTC. */
export class Calendar {
  readonly isUtc: boolean;
  readonly #hasHours: boolean;
  /** How much of the end of an ISO date is zero in all of them. */
  readonly #unused: number;

  constructor(lists: readonly ArrayLike<number>[]) {
    const all = (test: (time: number) => boolean): boolean =>
      lists.every((times) => Array.prototype.every.call(times, (time: number) => Number.isNaN(time) || test(time)));
    this.isUtc = all((time) => time % DAY === 0);
    this.#hasHours = !this.isUtc && !all((time) => this.#onClock(time) % DAY === 0);
    const unused = (): string =>
      all((time) => time % MINUTE === 0) ? ":00.000Z" : all((time) => time % 1000 === 0) ? ".000Z" : "Z";
    this.#unused = (this.#hasHours ? unused() : "T00:00:00.000Z").length;
  }

  #onClock(time: number): number {
    return this.isUtc ? time : time - new Date(time).getTimezoneOffset() * MINUTE;
  }

  format(time: number): string {
    if (!Number.isFinite(time)) return "";
    return new Date(this.#onClock(time)).toISOString().slice(0, -this.#unused).replace("T", " ");
  }

  /** What short ticks leave out: the year, the day and the zone. */
  describe([first, last]: readonly [number, number]): string {
    const zone = this.#hasHours ? ` (${Intl.DateTimeFormat().resolvedOptions().timeZone})` : "";
    if (first > last) return "";
    return `${first < last ? `From ${this.format(first)} to ` : ""}${this.format(last)}${zone}.`;
  }

  /** As ECharts takes it, with a template for each size of tick. */
  axis([first, last]: readonly [number, number]): Record<string, unknown> {
    const [day, second] = ["{MMM} {d}", "{HH}:{mm}:{ss}"];
    const month = last - first < YEAR / 4 ? day : last - first < YEAR ? "{MMM}" : "{MMM} {yyyy}";
    const year = month === "{MMM} {yyyy}" && last - first < 4 * YEAR ? month : "{yyyy}";
    const formatter = {
      year,
      month,
      day,
      hour: "{HH}:{mm}",
      minute: "{HH}:{mm}",
      second,
      millisecond: `${second}.{SSS}`,
    };
    return { type: "time", minInterval: this.#hasHours ? 0 : DAY, axisLabel: { formatter }, axisTick: { show: true } };
  }
}
