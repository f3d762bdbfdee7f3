// Calls to the server, with the key that this tab has.

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const storedKey = () => sessionStorage.getItem("key");

export function storeKey(key) {
  // A header cannot carry other characters, and no key has any.
  if (key) sessionStorage.setItem("key", key.trim().replace(/[^!-~]/g, "?"));
  else sessionStorage.removeItem("key");
}

/** Leaves out the fields that are empty. */
export function withQuery(path, fields = {}) {
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

async function call(method, path, fields) {
  let response;
  try {
    response = await fetch(path, {
      method,
      body: fields && JSON.stringify(fields),
      headers: storedKey() ? { Authorization: `Bearer ${storedKey()}` } : {},
      signal: AbortSignal.timeout(10000),
    });
  } catch {
    throw new Problem(0, "This server does not answer. Check that it is running, or open another server's console.");
  }
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Problem(response.status, body?.detail ?? `Something in front of the server answered ${response.status}.`);
  return body;
}

export const get = (path, fields) => call("GET", withQuery(path, fields));
export const post = (path, fields = {}) => call("POST", path, fields);
export const remove = (path, fields) => call("DELETE", withQuery(path, fields));

export const lockPath = (name) => `v1/locks/${encodeURIComponent(name)}`;
export const jobPath = (name) => `v1/jobs/${encodeURIComponent(name)}`;

/** For a `catch`: a 404 gives the problem as a value. */
export function ifAbsent(problem) {
  if (problem.status === 404) return { absent: problem.message };
  throw problem;
}

const MOST_PAGES = 12;

/** Up to `limit` of a list. A page can be short, so it may read several. `next` continues it. */
export async function list(kind, fields, limit) {
  const items = [];
  let next = fields.cursor;
  for (let page = 0; page < MOST_PAGES && items.length < limit && (next || page === 0); page++) {
    const body = await get(`v1/${kind}`, { ...fields, cursor: next, limit: limit - items.length });
    items.push(...body[kind]);
    next = body.next_cursor;
  }
  return { items, next };
}
