// The pieces that several views show.

import { withQuery } from "./api.js";
import { h } from "./dom.js";
import { clock, duration, lengthOf, when } from "./time.js";

export const address = () => Object.fromEntries(new URLSearchParams(location.search));

/** The outcomes that mean that work was wanted and is not done. */
export const TROUBLE = ["failed", "expired", "revoked", "missed"];

const TONES = { done: "good", ok: "good", running: "busy", held: "busy", skipped: "warn", paused: "warn", frozen: "warn", overdue: "bad" };
export const toneOf = (word) => (TROUBLE.includes(word) ? "bad" : (TONES[word] ?? "plain"));
export const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, word);

export const text = (words) => words && h("span.text", words);
export const code = (words) => words && h("code.text", words);
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const nameUrl = (name, more) => withQuery("job", { name, ...more });
export const nameLink = (name) => h("a.name.text", { href: nameUrl(name) }, name);

export function section(title, aside, ...content) {
  return h("section.card", h("div.card-head", h("h2", title), aside && h("div.aside", aside)), content);
}

export const empty = (title, ...hint) => h("div.empty", h("p.lead", title), h("p.muted", hint));

/** Each column is its heading and a function from an item to its cell. On a phone, each row is a block. */
export function table(columns, items) {
  const shown = Object.entries(columns).filter(([, cell]) => cell);
  const row = (item) => h("tr", shown.map(([heading, cell]) => h("td", { "data-label": heading }, cell(item))));
  return h("table", h("thead", h("tr", shown.map(([heading]) => h("th", { scope: "col" }, heading)))), h("tbody", items.map(row)));
}

export const facts = (pairs) => h("dl", Object.entries(pairs).map(([term, fact]) => fact && h("div", h("dt", term), h("dd", fact))));

/** The pages of a list are links, so each has an address and the browser's back button works. */
export function pager(next, labels = ["First page", "Next page"]) {
  const link = (cursor, label) => h("a.button", { href: withQuery(location.pathname, { ...address(), cursor }) }, label);
  return (address().cursor || next) && h("div.row.pager", address().cursor && link("", labels[0]), next && link(next, labels[1]));
}

/** A control whose value lives in the address. `options` makes it a menu. */
export function filter(field, label, refresh, options) {
  const onchange = ({ target }) => {
    history.replaceState(null, "", withQuery(location.pathname, { ...address(), cursor: "", [field]: target.value }));
    refresh();
  };
  const [attributes, value] = [{ id: field, "aria-label": label, [options ? "onchange" : "oninput"]: onchange }, address()[field] ?? ""];
  if (!options) return h("input", { ...attributes, type: "search", placeholder: `${label}…`, value });
  return h("select", attributes, options.map(([word, shown]) => h("option", { value: word, selected: word === value }, shown)));
}

export function stateBadges(job) {
  const own = job.state === "paused" ? badge("frozen") : job.state === "ok" && !job.last_run ? badge("not run yet") : badge(job.state);
  return h("span.badges", own, job.pause && job.state !== "paused" && badge("frozen"));
}

/** Why a run ended as it did, in words that need no manual. */
export function reasonOf(run) {
  const cause = { expired: "its host stopped renewing the lease", revoked: "an admin revoked the lease" }[run.outcome];
  const streak = run.occasions && `${run.occasions} occasions since ${clock(run.first_at)}`;
  return [cause, run.note, streak, run.overrode_pause && "taken through a freeze"].filter(Boolean).join(" · ");
}

/** With `outputOf`, the last column links to what a run printed. */
export function runsTable(runs, { outputOf } = {}) {
  const hasStarted = (run) => run.attempt > 0;
  const occasion = (run) => run.once && [text(run.once), run.attempt > 1 && h("span.muted", ` attempt ${run.attempt}`)];
  const name = (run) => h("a.name.text", { href: nameUrl(run.name, { fence: run.outcome === "failed" && run.fence }) }, run.name);
  return table(
    {
      Name: runs[0].name && name,
      Started: (run) => when(run.started_at),
      Outcome: (run) => badge(run.outcome),
      Took: (run) => hasStarted(run) && h("span.whole", duration(lengthOf(run))),
      Host: (run) => text(run.owner),
      Occasion: !runs[0].name && runs.some((run) => run.once) && occasion,
      Details: (run) => text(reasonOf(run)),
      Output: outputOf,
    },
    runs,
  );
}

export const coverOf = ({ prefix }) => (prefix === "*" ? "Every name" : ["Names that start with ", code(prefix)]);
export const isToCome = (pause) => Date.parse(pause.starts_at) > Date.now();

/** A sentence about a freeze. Its subject is the prefix or the name. */
export function freezeLine(pause, subject = nameLink(pause.name ?? "")) {
  const verb = isToCome(pause) ? [" will be frozen from ", when(pause.starts_at)] : pause.prefix && pause.prefix !== "*" ? " are frozen" : " is frozen";
  return h(
    "span",
    pause.prefix ? coverOf(pause) : subject,
    verb,
    pause.expires_at ? [" until ", when(pause.expires_at)] : " until someone lifts it",
    pause.note ? [": ", h("strong.text", pause.note)] : "",
    ".",
    pause.key && [" Set by ", text(pause.key), "."],
  );
}

export const notice = (tone, ...content) => h(`div.notice.${tone}`, content);

/** A message from the server as a sentence, with its code spans and its instants in the viewer's zone. */
export function prose(words) {
  const parts = (words[0].toUpperCase() + words.slice(1) + (words.endsWith(".") ? "" : ".")).split(/`([^`]+)`|(\d{4}-\d\d-\d\dT[\d:]{8}Z)/);
  return h("span.text", parts.map((part, at) => part && [String, code, when][at % 3](part)));
}
