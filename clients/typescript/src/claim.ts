import { setTimeout as sleep } from "node:timers/promises";
import type { Batcher } from "./batcher";
import { Held, Lost, Unavailable } from "./errors";
import { Deadline } from "./renewer";
import { lockPath, now, PERSISTENCE_MS, POLL_MS, REPLY_TIMEOUT_MS, type Servers } from "./servers";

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
  /** How long the lease stays on record. Without `once`, the default is not to record it. */
  rememberMs?: number;
  attempts?: number;
  retryDelayMs?: number;
  dueMs?: number;
}

interface Reply {
  name: string;
  fence: number;
  attempt?: number;
  ttl_ms: number;
  waited_ms: number;
  leases?: Reply[];
}

/** @internal */
export function asNote(text: string, mostBytes = 256): string {
  const bytes = new Uint8Array(mostBytes);
  return new TextDecoder().decode(bytes.subarray(0, new TextEncoder().encodeInto(text, bytes).written));
}

/** @internal One token's requests, and its deadline. */
export class Claim {
  readonly servers: Servers;
  readonly token = crypto.randomUUID();
  readonly fences = new Map<string, number>();
  readonly deadline = new Deadline();
  attempt?: number;
  note?: string;
  ttlMs = 0;
  since = 0;
  /** A try may have left a lease or a place. */
  private mayHold = false;
  private poll?: Promise<unknown>;

  /** Once it is granted, `names` are those that it holds. */
  constructor(
    private readonly batcher: Batcher,
    public names: string[],
    readonly options: Options,
    private readonly isAny: boolean,
  ) {
    [this.servers, this.note] = [batcher.servers, options.note];
  }

  loss(): Lost {
    return new Lost(`the lease on ${this.names.join(", ")} is lost`, undefined, this.names[0]);
  }

  async acquire(owner: string, waitMs: number): Promise<void> {
    const [{ signal }, began] = [this.options, now()];
    // Most locks are free, so beside other requests the first try does not wait, and joins a batch.
    for (let failures = 0, persistUntil = 0, pollMs = this.batcher.isBusy() ? 0 : POLL_MS; ; pollMs = POLL_MS) {
      signal?.throwIfAborted();
      const left = Math.max(began + waitMs - now(), 0);
      try {
        await this.untilAborted(this.ask(owner, began, Math.min(left, pollMs), left <= pollMs));
        this.names = this.names.filter((name) => this.fences.has(name));
        return;
      } catch (error) {
        if (failures === 0) persistUntil = Math.max(began + waitMs, now() + PERSISTENCE_MS);
        if (error instanceof Held && left > pollMs) failures = 0;
        else await this.servers.backOff(error, ++failures, persistUntil, signal);
      }
    }
  }

  /** After a success. A run is retried while its lease lasts, or it would run again. */
  async release(): Promise<void> {
    const { once } = this.options;
    const until = once ? this.deadline.at : Math.min(this.deadline.at, now() + PERSISTENCE_MS);
    for (let failures = 0; ; ) {
      try {
        const { lost } = await this.postInBatch<{ lost?: string[] }>("release", { outcome: "done", note: this.note });
        if (lost?.length) throw this.loss();
        return;
      } catch (error) {
        // A try that went unanswered has probably released it.
        if (error instanceof Lost && failures > 0) return;
        const givesUp = ++failures >= this.servers.route.urls.length && now() >= until;
        if (error instanceof Unavailable && givesUp && !once) return;
        await this.servers.backOff(error, failures, until);
      }
    }
  }

  /** Gives up whatever the token holds, a place or a lease. */
  async withdraw(error: unknown): Promise<void> {
    const [why, poll] = [asNote(String(error), 200), this.poll];
    const own = asNote(this.note ?? "", 254 - new TextEncoder().encode(why).length);
    const giveUp = async () => {
      for (const _ of this.mayHold ? this.servers.route.urls : []) {
        const reply = await this.post("release", { outcome: "failed", note: (own ? `${own}; ${why}` : why) || undefined }, 1000).catch((error) => error);
        if (!(reply instanceof Unavailable)) return;
      }
    };
    await giveUp();
    // The release may have reached a server before the request that it was to end.
    if (poll) await Promise.race([poll.then(giveUp, giveUp), sleep(1000, undefined, { ref: false })]);
  }

  /** Sends an acquire that does not wait, or a release. It may share a request with others. */
  private postInBatch<T>(action: string, fields: object): Promise<T> {
    const { names, token } = this;
    return names.length === 1 ? this.batcher.send(names[0], action, { ...fields, token }) : this.post(action, fields, REPLY_TIMEOUT_MS);
  }

  private post<T>(action: string, fields: object, timeoutMs: number): Promise<T> {
    const { names, token, servers } = this;
    if (names.length === 1) return servers.send(names[0], `${lockPath(names[0])}/${action}`, { ...fields, token }, timeoutMs);
    const kind = this.isAny && action === "acquire" ? "any" : "multi";
    return servers.send(names[0], `/v1/${kind}/${action}`, { ...fields, names, token }, timeoutMs);
  }

  /** The request itself goes on, so that `withdraw` learns when it has ended. */
  private untilAborted(poll: Promise<void>): Promise<void> {
    const { signal } = this.options;
    return new Promise((resolve, reject) => {
      const abort = () => {
        this.poll = poll;
        reject(signal?.reason);
      };
      signal?.addEventListener("abort", abort);
      poll.finally(() => signal?.removeEventListener("abort", abort)).then(resolve, reject);
    });
  }

  private async ask(owner: string, began: number, waitMs: number, isLast: boolean): Promise<void> {
    const { ttlMs, shared, limit, note, once, rememberMs, attempts, retryDelayMs, dueMs } = this.options;
    const [sent, couldHold, whole] = [now(), this.mayHold, (ms?: number) => ms && Math.max(Math.round(ms), 0)];
    const terms = { ttl_ms: whole(ttlMs), owner, mode: shared ? "shared" : undefined, limit, note, remember_ms: whole(rememberMs) };
    const run = { once, attempts, retry_delay_ms: whole(retryDelayMs), due_ms: whole(dueMs && began + dueMs - sent) };
    const wait = { wait_ms: whole(waitMs), keep_place_ms: isLast ? undefined : 5000 };
    this.mayHold = true;
    const fields = { ...terms, ...run, ...wait };
    const answer = waitMs === 0 ? this.postInBatch<Reply>("acquire", fields) : this.post<Reply>("acquire", fields, waitMs + REPLY_TIMEOUT_MS);
    const reply = await answer.catch((error) => {
      this.mayHold = couldHold || !isLast || error instanceof Unavailable;
      throw error;
    });
    this.fences.clear();
    for (const { name, fence } of reply.leases ?? [reply]) this.fences.set(name, fence);
    [this.attempt, this.ttlMs, this.since] = [reply.attempt, reply.ttl_ms, sent + reply.waited_ms];
    this.deadline.extend(this.ttlMs, this.since);
    if (this.deadline.at - now() <= this.ttlMs / 3) throw new Unavailable("the reply took most of the lease: raise `ttlMs`", undefined, this.names[0]);
  }
}
