import { type LookupAddress, lookup } from "node:dns";
import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import type { LookupFunction } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import * as errors from "./errors";

export const POLL_MS = 5000;
export const REPLY_TIMEOUT_MS = 5000;
/** An outage is retried for this long at least. */
export const PERSISTENCE_MS = 3000;
/** The most in one batch. A server closes a connection after a request of over 8 KiB. */
export const [MOST_ITEMS, MOST_BYTES] = [100, 7000];

export interface Settings {
  /** Several are separated by commas. Default: LEASEHOLD_URL. */
  url?: string;
  /** Default: LEASEHOLD_API_KEY, or what the file LEASEHOLD_API_KEY_FILE holds at each request. */
  apiKey?: string;
  /** A file of PEM certificates to trust. Default: LEASEHOLD_CA. */
  ca?: string;
  /** A label that others see. Default: host:pid. */
  owner?: string;
}

/** @internal What another thread needs to reach the same servers. */
export interface Route {
  urls: string[];
  key?: string;
  keyFile?: string;
  ca?: string;
}

const BY_CODE: Record<string, typeof errors.LeaseholdError> = {
  held: errors.Held,
  already_done: errors.AlreadyDone,
  attempts_spent: errors.AttemptsSpent,
  paused: errors.Paused,
  lease_lost: errors.Lost,
  unauthenticated: errors.NotAllowed,
  forbidden: errors.NotAllowed,
};

/** @internal In milliseconds, on a monotonic clock that a process's threads share. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;

/** @internal */
export const lockPath = (name: string) => `/v1/locks/${encodeURIComponent(name)}`;

/** @internal */
export function routeOf(settings: Settings): Route {
  const setting = (name: string, given?: string) => (given || process.env[`LEASEHOLD_${name}`])?.trim() || undefined;
  const listed = (setting("URL", settings.url) ?? "http://127.0.0.1:7420").split(/[\s,]+/).filter(Boolean);
  const urls = listed.map((url) => (url.includes("://") ? url : `http://${url}`).replace(/\/+$/, ""));
  const [key, ca] = [setting("API_KEY", settings.apiKey), setting("CA", settings.ca)];
  const keyFile = key ? undefined : setting("API_KEY_FILE");
  return { urls, key: keyFile ? readFileSync(keyFile, "utf8").trim() : key, keyFile, ca: ca && readFileSync(ca, "utf8") };
}

/** @internal The last answer for each host name. */
export const addresses = new Map<string, LookupAddress[]>();
const lookups = new Map<string, Promise<LookupAddress[]>>();

/** Look-ups queue in a pool that the application can fill, so only the first is waited for. */
const lookUpAhead: LookupFunction = (host, { all }, answer) => {
  const asked =
    lookups.get(host) ??
    new Promise<LookupAddress[]>((resolve, reject) =>
      lookup(host, { all: true }, (error, found) => {
        lookups.delete(host);
        if (error) return reject(error);
        addresses.set(host, found);
        resolve(found);
      }),
    );
  lookups.set(host, asked);
  asked.catch(() => {});
  Promise.resolve(addresses.get(host) ?? asked).then((found) => (all ? answer(null, found) : answer(null, found[0].address, found[0].family)), (error) => answer(error, []));
};

/** @internal */
export function refusal(name: string, status: number, problem: errors.Problem): errors.LeaseholdError {
  const isOutage = status === 408 || status === 429 || status < 400 || status >= 500 || typeof problem?.code !== "string";
  const [lock, [first, second]] = [problem?.name ?? name, problem?.holders ?? []];
  const why = problem?.detail ?? `the reply (${status}) is not Leasehold's`;
  const message = first ? `${lock} is held by ${JSON.stringify(first.owner ?? "someone")}${second ? " and others" : ""}` : `${lock}: ${why}`;
  return new (isOutage ? errors.Unavailable : (BY_CODE[problem.code] ?? errors.LeaseholdError))(message, problem, lock);
}

/** @internal Sends each request to the server that last answered. */
export class Servers {
  current = 0;
  private key?: string;
  private readonly plain: http.Agent;
  private readonly secure: http.Agent;

  constructor(readonly route: Route) {
    const pool = { keepAlive: true, maxFreeSockets: 4, timeout: 50_000, lookup: lookUpAhead };
    [this.key, this.plain, this.secure] = [route.key, new http.Agent(pool), new https.Agent({ ...pool, ca: route.ca })];
  }

  /** One try, about this lock. If it goes unanswered, the next goes to the next server. */
  async send<T>(name: string, path: string, fields: object | undefined, timeoutMs: number, cancel?: AbortSignal): Promise<T> {
    cancel?.throwIfAborted();
    const [{ urls }, at, stop] = [this.route, this.current, new AbortController()];
    const abort = () => stop.abort();
    const timer = setTimeout(abort, timeoutMs);
    cancel?.addEventListener("abort", abort);
    let error: errors.LeaseholdError;
    try {
      const [status, reply] = await this.exchange(urls[at] + path, fields, stop.signal);
      if (status === 200) return reply as T;
      error = refusal(name, status, reply as errors.Problem);
    } catch (failure) {
      cancel?.throwIfAborted();
      error = new errors.Unavailable(`${name}: ${urls[at]}: ${stop.signal.aborted ? "no reply in time" : failure}`, undefined, name);
    } finally {
      clearTimeout(timer);
      cancel?.removeEventListener("abort", abort);
    }
    if (error instanceof errors.Unavailable) this.moveOn(at);
    throw error;
  }

  /** Sends later requests to the server after this one. */
  moveOn(from: number): void {
    this.current = (from + 1) % this.route.urls.length;
    // The idle connections may be silent too, or lead to an address that the name has left.
    for (const socket of [this.plain, this.secure].flatMap((agent) => Object.values(agent.freeSockets).flat())) socket?.destroy();
  }

  /** Throws the error unless it is an outage worth another try. Every server gets one before a pause. */
  async backOff(error: unknown, failures: number, until: number, signal?: AbortSignal): Promise<void> {
    const count = this.route.urls.length;
    if (!(error instanceof errors.Unavailable) || (failures >= count && now() >= until)) throw error;
    const ms = failures % count === 0 ? Math.min(25 * 2 ** failures, 250) * (1 + Math.random()) : 0;
    await sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }

  private headers(): Record<string, string> {
    try {
      this.key = (this.route.keyFile && readFileSync(this.route.keyFile, "utf8").trim()) || this.key;
    } catch {
      // While the file is being replaced, the last key serves.
    }
    return { "content-type": "application/json", ...(this.key ? { authorization: `Bearer ${this.key}` } : {}) };
  }

  /** `fetch` cannot be given a CA. */
  private exchange(url: string, fields: object | undefined, signal: AbortSignal): Promise<[number, unknown]> {
    const [protocol, agent] = url.startsWith("https:") ? [https, this.secure] : [http, this.plain];
    const options = { method: fields ? "POST" : "GET", headers: this.headers(), agent, signal };
    return new Promise((resolve, reject) => {
      protocol
        .request(url, options, (response) => json(response).then((body) => resolve([response.statusCode ?? 0, body]), reject))
        .on("error", reject)
        .end(fields && JSON.stringify(fields));
    });
  }
}
