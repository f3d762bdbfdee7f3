// Pictures of runs. A failure differs from a success in its shape too, and not only in its colour.

import { h, svg } from "./dom.js";
import { nameLink, plural, reasonOf, TROUBLE, toneOf } from "./parts.js";
import { clock, DAY, duration, HOUR, lengthOf, timeOfDay } from "./time.js";

const percent = (share) => `${(100 * share).toFixed(2)}%`;

function summary(runs) {
  const counts = Map.groupBy(runs, (run) => run.outcome);
  return [...counts].map(([outcome, some]) => `${some.length} ${outcome}`).join(", ");
}

const tip = (run) => svg("title", [clock(run.started_at), run.outcome, run.attempt > 0 && duration(lengthOf(run)), reasonOf(run)].filter(Boolean).join(" · "));
const look = (run) => `rect.mark.${toneOf(run.outcome)}${["missed", "skipped"].includes(run.outcome) ? ".hollow" : ""}`;

/** A job's last outcomes, oldest first. */
export function strip(runs) {
  const mark = (run, at) => {
    const height = TROUBLE.includes(run.outcome) ? 16 : 10;
    return svg(look(run), { x: 1 + 10 * (runs.length - 1 - at), y: 17 - height, width: 7, height, rx: 2 }, tip(run));
  };
  return runs.length > 0 && svg("svg.strip", { viewBox: "0 0 100 18", role: "img", "aria-label": summary(runs) }, runs.map(mark));
}

/** A bar for each run, oldest first, as high as the run was long. */
export function lengths(runs) {
  const [longest, slots] = [Math.max(1, ...runs.map(lengthOf)), Math.max(runs.length, 40)];
  const bar = (run, at) => {
    const height = 10 + (52 * lengthOf(run)) / longest;
    return svg(look(run), { x: percent((at + 0.15) / slots), width: percent(0.7 / slots), y: 63 - height, height, rx: 2 }, tip(run));
  };
  const picture = svg("svg.lengths", { role: "img", "aria-label": summary(runs) }, runs.toReversed().map(bar));
  return h("figure", picture, h("figcaption.muted", `${plural(runs.length, "run")}, oldest first. The longest took ${duration(longest)}.`));
}

/** One lane for each of `lanes`, which are a name and its runs, over the last day. */
export function timeline(lanes) {
  const now = Date.now();
  const place = (instant) => Math.min(0.994, Math.max(0, 1 - (now - new Date(instant)) / DAY));
  const ticks = Array.from({ length: 24 }, (_, back) => new Date(now - back * HOUR).setMinutes(0, 0, 0)).filter(
    (tick) => new Date(tick).getHours() % 4 === 0 && place(tick) > 0.04 && place(tick) < 0.9,
  );
  const mark = (run) => {
    const [from, isTrouble] = [place(run.first_at ?? run.started_at), TROUBLE.includes(run.outcome)];
    const width = Math.max(0.006, place(run.finished_at ?? now) - from);
    return svg(look(run), { x: percent(from), width: percent(width), y: isTrouble ? 3 : 8, height: isTrouble ? 20 : 10, rx: 1.5 }, tip(run));
  };
  const lane = ([name, runs]) => {
    const onTop = runs.toSorted((one, other) => TROUBLE.includes(one.outcome) - TROUBLE.includes(other.outcome));
    const lines = ticks.map((tick) => svg("line", { x1: percent(place(tick)), x2: percent(place(tick)), y1: 0, y2: 26 }));
    return h("div.lane", nameLink(name), svg("svg", { role: "img", "aria-label": summary(runs) }, lines, onTop.map(mark)));
  };
  const label = (tick) => svg("text", { x: percent(place(tick)), y: 14, "text-anchor": "middle" }, timeOfDay(tick));
  const axis = svg("svg.axis", { "aria-hidden": "true" }, ticks.map(label), svg("text", { x: "100%", y: 14, "text-anchor": "end" }, "now"));
  const key = (outcome) => h("span.whole", svg("svg", { viewBox: "0 0 10 10", "aria-hidden": "true" }, svg(look({ outcome }), { x: 1, y: 1, width: 8, height: 8, rx: 2 })), outcome);
  return h("div.timeline", h("div.lane", h("span"), axis), lanes.map(lane), h("div.row.legend.muted", ["done", "running", "failed", "missed", "skipped"].map(key)));
}
