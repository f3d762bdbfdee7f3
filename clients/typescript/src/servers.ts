import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import * as errors from "./errors";

export interface Settings {
  /** Several are separated by commas. Default: LEASEHOLD_URL. */
  url?: string;
  /** Default: LEASEHOLD_API_KEY. */
  apiKey?: string;
  /** A file of PEM certificates to trust. Default: LEASEHOLD_CA. */
  ca?: string;
  /** A label that others see. Default: host:pid. */
  owner?: string;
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

/** Sends each request to the server that last answered. */
export class Servers {
  readonly urls: string[];
  private readonly headers: Record<string, string> = { "content-type": "application/json" };
  private readonly ca?: string;
  private current = 0;

  constructor(settings: Settings) {
    const setting = (given: string | undefined, name: string) => (given || process.env[`LEASEHOLD_${name}`])?.trim();
    const urls = (setting(settings.url, "URL") || "http://127.0.0.1:7420").split(/[\s,]+/).filter(Boolean);
    this.urls = urls.map((url) => (url.includes("://") ? url : `http://${url}`).replace(/\/+$/, ""));
    const [key, ca] = [setting(settings.apiKey, "API_KEY"), setting(settings.ca, "CA")];
    if (key) this.headers.authorization = `Bearer ${key}`;
    if (ca) this.ca = readFileSync(ca, "utf8");
  }

  /** One try. If it goes unanswered, the next goes to the next server. */
  async send<T>(path: string, fields: object | undefined, timeoutMs: number, cancel?: AbortSignal): Promise<T> {
    cancel?.throwIfAborted();
    const [at, stop] = [this.current, new AbortController()];
    const abort = () => stop.abort();
    const timer = setTimeout(abort, timeoutMs);
    cancel?.addEventListener("abort", abort);
    let error: errors.LeaseholdError;
    try {
      const [status, reply] = await this.exchange(this.urls[at] + path, fields, stop.signal);
      if (status === 200) return reply as T;
      const problem = reply as errors.Problem;
      const isOutage = status === 408 || status === 429 || status >= 500 || !problem.code;
      error = new (isOutage ? errors.Unavailable : (BY_CODE[problem.code] ?? errors.LeaseholdError))(problem.detail, problem);
    } catch (failure) {
      cancel?.throwIfAborted();
      error = new errors.Unavailable(`${this.urls[at]}: ${stop.signal.aborted ? "no reply in time" : failure}`);
    } finally {
      clearTimeout(timer);
      cancel?.removeEventListener("abort", abort);
    }
    if (error instanceof errors.Unavailable) this.current = (at + 1) % this.urls.length;
    throw error;
  }

  /** Throws the error unless it is an outage worth another try. Every server gets one before a pause. */
  async backOff(error: unknown, failures: number, until: number, signal?: AbortSignal): Promise<void> {
    if (!(error instanceof errors.Unavailable) || (failures >= this.urls.length && performance.now() >= until)) throw error;
    if (failures % this.urls.length === 0) await pause(Math.min(25 * 2 ** failures, 250) * (1 + Math.random()), signal);
  }

  /** `fetch` cannot be given a CA. */
  private exchange(url: string, fields: object | undefined, signal: AbortSignal): Promise<[number, unknown]> {
    const options = { method: fields ? "POST" : "GET", headers: this.headers, ca: this.ca, signal };
    return new Promise((resolve, reject) => {
      (url.startsWith("https:") ? https : http)
        .request(url, options, (response) => json(response).then((body) => resolve([response.statusCode, body]), reject))
        .on("error", reject)
        .end(fields && JSON.stringify(fields));
    });
  }
}

/** Rejects with the signal's own reason. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await sleep(Math.max(ms, 0), undefined, { signal }).catch(() => signal?.throwIfAborted());
}
