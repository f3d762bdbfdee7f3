// Times are shown in the viewer's own zone, and as how long ago they were.

import { h } from "./dom.js";

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const HOUR = 3600000;
export const DAY = 24 * HOUR;

const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DATE = { day: "numeric", month: "short" };
const format = (options) => new Intl.DateTimeFormat("en-GB", options);
const [timeOnly, thisYear] = [format(CLOCK), format({ weekday: "short", ...DATE, ...CLOCK })];
const otherYear = format({ ...DATE, year: "numeric", ...CLOCK });
const exact = format({ dateStyle: "full", timeStyle: "long" });

export const timeOfDay = (instant) => timeOnly.format(new Date(instant));

/** As in "03:00" for today, and "Thu 24 Dec, 18:00" for another day. */
export function clock(instant) {
  const date = new Date(instant);
  if (date.toDateString() === new Date().toDateString()) return timeOnly.format(date);
  return (Math.abs(date - Date.now()) < 180 * DAY ? thisYear : otherYear).format(date);
}

export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  const [seconds, minutes] = [Math.round(ms / 1000), Math.round(ms / 60000)];
  if (seconds < 100) return `${seconds} s`;
  if (minutes < 100) return `${minutes} min`;
  return ms < 2 * DAY ? `${Math.round(ms / HOUR)} h` : `${Math.round(ms / DAY)} days`;
}

export function relative(instant) {
  const ahead = new Date(instant) - Date.now();
  if (Math.abs(ahead) < 2000) return "now";
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

export function when(instant) {
  const attributes = { datetime: new Date(instant).toISOString(), title: exact.format(new Date(instant)) };
  return h("time", attributes, clock(instant), " ", h("span.muted", `(${relative(instant)})`));
}

export const lengthOf = (run) => Math.max(0, (run.finished_at ? Date.parse(run.finished_at) : Date.now()) - Date.parse(run.started_at));
