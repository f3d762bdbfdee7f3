import { Held, Lost, Unavailable } from "./errors";
import { pause, type Servers } from "./servers";

export const POLL_MS = 5000;
export const REPLY_TIMEOUT_MS = 5000;
/** A request for several locks keeps no place between polls, so it polls less often. */
const POLL_FOR_SEVERAL_MS = 25000;
/** An outage is retried for this long at least. */
const PERSISTENCE_MS = 3000;

export interface Options {
  /** The lease's length. It is renewed, so this bounds only how long a dead holder blocks. Default 30,000. */
  ttlMs?: number;
  /** How long to wait in line. Default 0, or for ever with a once ID. */
  waitMs?: number;
  shared?: boolean;
  /** Be one of at most so many holders. */
  limit?: number;
  note?: string;
  /** Ends the wait, and later aborts the lease's own signal. */
  signal?: AbortSignal;
  once?: string;
  rememberMs?: number;
  attempts?: number;
  retryDelayMs?: number;
  dueMs?: number;
}

interface Granted {
  name: string;
  fence: number;
  attempt?: number;
  ttl_ms: number;
  waited_ms: number;
  leases?: Granted[];
}

/** The hold on one lock, or on several that were taken together. */
export class Lease {
  readonly token = crypto.randomUUID();
  /** By name. */
  readonly fences = new Map<string, number>();
  attempt?: number;
  /** What others see of a lease on one lock. A change goes with the next renewal or release. */
  note?: string;
  private readonly stop = new AbortController();
  private readonly ended = new AbortController();
  private deadline = Number.POSITIVE_INFINITY;
  private ttlMs = 0;
  private isLost = false;
  private timer?: ReturnType<typeof setTimeout>;

  /** @internal */
  constructor(
    private readonly servers: Servers,
    readonly names: string[],
    private readonly options: Options,
  ) {
    this.note = options.note;
  }

  /** That of the first name. */
  get fence(): number {
    return this.fences.get(this.names[0]) as number;
  }

  /** Aborts with `Lost` once the lease can no longer be counted on. */
  get signal(): AbortSignal {
    if (performance.now() >= this.deadline) this.lose();
    return this.stop.signal;
  }

  /** Throws `Lost` if the lease can no longer be counted on, even if no timer has run yet. */
  check(): void {
    if (this.signal.aborted && this.isLost) throw this.loss();
  }

  /** @internal Whether a request for these locks enters this lease again. */
  encloses(names: string[], { shared, limit, once }: Options): boolean {
    const within = names.filter((name) => this.names.includes(name));
    if (this.ended.signal.aborted || within.length === 0) return false;
    const isWeaker = (this.options.shared || this.options.limit) && !(shared || limit);
    if (isWeaker || within.length < names.length || (once && once !== this.options.once)) {
      throw new TypeError(`this would wait for the caller's own lease on ${this.names}`);
    }
    return true;
  }

  /** @internal */
  async hold<T>(owner: string, work: () => T | Promise<T>): Promise<T> {
    const { signal } = this.options;
    const passOn = () => this.stop.abort(signal?.reason);
    try {
      await this.acquire(owner);
      signal?.addEventListener("abort", passOn);
      const renewals = this.keepAlive().catch(() => {});
      let result: T;
      try {
        result = await work();
      } finally {
        this.ended.abort();
        clearTimeout(this.timer);
        signal?.removeEventListener("abort", passOn);
        // A loss is the cause of whatever the work threw.
        await renewals.then(() => this.check());
      }
      await this.release();
      return result;
    } catch (error) {
      clearTimeout(this.timer);
      await this.withdraw(error);
      throw error;
    }
  }

  private loss(): Lost {
    return new Lost(`the lease on ${this.names} is lost`);
  }

  private lose(): void {
    this.isLost = true;
    this.stop.abort(this.loss());
  }

  private post<T>(action: string, fields: object, timeoutMs: number, signal?: AbortSignal): Promise<T> {
    const { names, token } = this;
    const several = { names, outcome: undefined, keep_place_ms: undefined };
    return names.length === 1
      ? this.servers.send(`/v1/locks/${encodeURIComponent(names[0])}/${action}`, { ...fields, token }, timeoutMs, signal)
      : this.servers.send(`/v1/multi/${action}`, { ...fields, ...several, token }, timeoutMs, signal);
  }

  private extend(reply: Granted, sent: number): void {
    this.ttlMs ||= reply.ttl_ms;
    for (const { name, fence } of reply.leases ?? [reply]) this.fences.set(name, fence);
    this.attempt = reply.attempt;
    this.deadline = sent + reply.waited_ms + reply.ttl_ms - Math.min(this.ttlMs / 10, 1000);
  }

  private async acquire(owner: string): Promise<void> {
    const { ttlMs, waitMs, shared, limit, note, once, rememberMs, attempts, retryDelayMs, dueMs, signal } = this.options;
    const terms = { ttl_ms: ttlMs, owner, mode: shared ? "shared" : undefined, limit, note };
    const run = { once, remember_ms: rememberMs, attempts, retry_delay_ms: retryDelayMs };
    const [began, poll] = [performance.now(), this.names.length === 1 ? POLL_MS : POLL_FOR_SEVERAL_MS];
    const until = began + (waitMs ?? (once ? Number.POSITIVE_INFINITY : 0));
    for (let failures = 0, persistUntil = until; ; ) {
      const sent = performance.now();
      const left = (end: number) => Math.max(Math.round(end - sent), 0);
      const wait = Math.min(left(until), poll);
      const timing = { wait_ms: wait, keep_place_ms: wait === poll ? 5000 : undefined, due_ms: dueMs && left(began + dueMs) };
      try {
        this.extend(await this.post("acquire", { ...terms, ...run, ...timing }, wait + REPLY_TIMEOUT_MS, signal), sent);
        if (this.deadline - performance.now() > this.ttlMs / 3) return;
        throw new Unavailable("the reply took most of the lease: raise `ttlMs`");
      } catch (error) {
        if (failures === 0) persistUntil = Math.max(until, performance.now() + PERSISTENCE_MS);
        if (error instanceof Held && wait === poll) failures = 0;
        else await this.servers.backOff(error, ++failures, persistUntil, signal);
      }
    }
  }

  private async keepAlive(): Promise<void> {
    const ended = this.ended.signal;
    for (let failures = 0; !this.isLost; ) {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.lose(), this.deadline - performance.now());
      if (failures === 0) await pause(this.deadline - performance.now() - this.ttlMs * 0.65, ended);
      const sent = performance.now();
      try {
        const reply = await this.post<Granted>("renew", { note: this.note }, Math.min(this.ttlMs / 5, REPLY_TIMEOUT_MS), ended);
        this.check();
        this.extend(reply, sent);
        failures = 0;
      } catch (error) {
        ended.throwIfAborted();
        if (error instanceof Lost) this.lose();
        else if (++failures % this.servers.urls.length === 0) await pause(Math.min(this.ttlMs / 40, 250) * (1 + Math.random()), ended);
      }
    }
  }

  /** After a success. A run is retried while its lease lasts, or it would run again. */
  private async release(): Promise<void> {
    const { once } = this.options;
    const until = once ? this.deadline : Math.min(this.deadline, performance.now() + PERSISTENCE_MS);
    for (let failures = 0; ; ) {
      try {
        const { lost } = await this.post<{ lost?: string[] }>("release", { outcome: "done", note: this.note }, REPLY_TIMEOUT_MS);
        if (lost?.length) throw this.loss();
        return;
      } catch (error) {
        // A try that went unanswered has probably released it.
        if (error instanceof Lost && failures > 0) return;
        const givesUp = ++failures >= this.servers.urls.length && performance.now() >= until;
        if (error instanceof Unavailable && givesUp && !once) return;
        await this.servers.backOff(error, failures, until);
      }
    }
  }

  /** Gives up whatever the token holds, with one quick try on each server. */
  private async withdraw(why: unknown): Promise<void> {
    const bytes = new TextEncoder().encode(String(why)).slice(0, 250);
    const fields = { outcome: "failed", note: (this.options.once && new TextDecoder().decode(bytes)) || undefined };
    for (const _ of this.servers.urls) {
      if (!((await this.post("release", fields, 1000).catch((error) => error)) instanceof Unavailable)) return;
    }
  }
}
