// What the console's pages share: the key, calls, and the store's health.
// Names, owners and notes reach a page only as text nodes.

const REFRESH_MS = 1000;

export const byId = (id) => document.getElementById(id);
export const nameOf = (party) => party.owner ?? "(no owner)";
/** Swedish is the locale that writes times as ISO 8601 does. */
export const when = (instant) => new Date(instant).toLocaleString("sv");
export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const lengthOf = (run) => Math.max(0, (run.finished_at ? Date.parse(run.finished_at) : Date.now()) - Date.parse(run.started_at));

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

export const row = (...cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)));

export const jobLink = (name) => Object.assign(element("a", "text", name), { href: `job?${new URLSearchParams({ name })}` });

const shown = new Map();

/** Fills an element only when its data has changed, which keeps focus and a selection. */
export function show(id, data, children) {
  const shape = JSON.stringify(data);
  if (shown.get(id) !== shape) byId(id).replaceChildren(...children());
  shown.set(id, shape);
}

export function duration(ms) {
  if (ms > 0 && ms < 1000) return `${Math.ceil(ms)} ms`;
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds >= 172800) return `${Math.floor(seconds / 86400)} days`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** Resolves to `{ ok, status, body }`. An error's body has a `detail`. */
export async function call(path, fields) {
  const key = sessionStorage.getItem("key");
  try {
    const response = await fetch(path, {
      method: fields ? "POST" : "GET",
      body: fields && JSON.stringify(fields),
      headers: key ? { Authorization: `Bearer ${key}` } : {},
      signal: AbortSignal.timeout(8000),
    });
    return { ok: response.ok, status: response.status, body: await response.json() };
  } catch {
    return { ok: false, status: 0, body: { detail: "The server does not answer." } };
  }
}

const roles = new Map();

/** What the key in use may do, or undefined. */
export async function role() {
  const key = sessionStorage.getItem("key");
  if (!roles.get(key)) roles.set(key, (await call("v1/key")).body.role);
  return roles.get(key);
}

async function loadHealth() {
  const { ok, body } = await call("readyz");
  let [look, text, warnings] = ["error", "Store down", [body.detail]];
  if (ok) {
    warnings = body.warnings;
    [look, text] = [warnings.length ? "warn" : "good", `Store answers: ${body.store}`];
    if (body.recovering_ms > 0) {
      [look, text] = ["warn", `Recovering: new grants pause; servers awaited: ${body.awaited}`];
    }
  }
  byId("health").className = `badge ${look}`;
  byId("health").textContent = text;
  byId("warnings").replaceChildren(...warnings.map((warning) => element("li", "", warning)));
}

/** Shows the page, the form for a key, or the error, as the reply to its list calls for. */
export function showOutcome({ ok, status, body }) {
  const hasKey = sessionStorage.getItem("key") !== null;
  byId("key-form").hidden = status !== 401;
  byId("content").hidden = status === 401;
  byId("forget-key").hidden = !hasKey;
  byId("key-error").textContent = status === 401 && hasKey ? body.detail : "";
  byId("list-error").textContent = ok ? "" : body.detail;
}

export async function repeat(load) {
  for (;;) {
    if (!document.hidden) await load();
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

/** Keeps a page loaded. Returns `on`, which runs a change on an event and then shows its effect. */
export function start(load) {
  function on(id, type, change) {
    byId(id).addEventListener(type, (event) => {
      event.preventDefault();
      change();
      load();
    });
  }
  on("forget-key", "click", () => sessionStorage.removeItem("key"));
  on("key-form", "submit", () => {
    // A header cannot carry other characters, and no key has any.
    sessionStorage.setItem("key", byId("key").value.trim().replace(/[^!-~]/g, "?"));
    byId("key").value = "";
  });
  repeat(loadHealth);
  repeat(load);
  return on;
}
