import { hostname } from "node:os";
import { Batcher } from "./batcher";
import { Claim, type Options } from "./claim";
import { AlreadyDone, Held, type Holder, Paused } from "./errors";
import { Lease, startedUnder, type Work } from "./lease";
import { startRenewer } from "./renewals";
import { lockPath, now, PERSISTENCE_MS, POLL_MS, REPLY_TIMEOUT_MS, routeOf, Servers, type Settings } from "./servers";

export * from "./errors";
export type { Lease, Options, Settings, Work };

export type Leader = Omit<Holder, "state">;

export interface Status {
  name: string;
  held: boolean;
  /** The first hundred, oldest grant first. */
  holders: Holder[];
  waiting: number;
  version: string;
}

/** A client. One can serve a whole program. */
export class Leasehold {
  /** @internal */
  private readonly servers: Servers;
  /** @internal */
  private readonly batcher: Batcher;
  private readonly owner: string;

  constructor(settings: Settings = {}) {
    this.servers = new Servers(routeOf(settings));
    this.batcher = new Batcher(this.servers);
    this.owner = settings.owner ?? `${hostname()}:${process.pid}`;
  }

  /**
   * Holds the locks while `work` runs, and renews them. To enter them again, use `lease.enter`.
   * Rejects with `Held` if the wait runs out, and with `Lost` after a loss.
   */
  lock<T>(names: string | string[], work: Work<T>, options: Options = {}): Promise<T> {
    return this.hold([names].flat(), work, options, false);
  }

  /** Holds the first of the locks that is free. `lease.name` says which. */
  any<T>(names: string[], work: Work<T>, options: Options = {}): Promise<T> {
    return this.hold(names, work, options, true);
  }

  /**
   * Runs one occasion of a job, or stands by to take it over. A rejection fails the run.
   * Resolves to false if the occasion is done or cancelled, or the job is paused.
   */
  async once(name: string, id: string, work: Work<unknown>, options: Options = {}): Promise<boolean> {
    if (!id) throw new TypeError("the once ID is empty");
    let ran = false;
    const run = (lease: Lease) => {
      ran = true;
      return work(lease);
    };
    await this.lock(name, run, { ...options, once: id }).catch((error) => {
      if (ran || !(error instanceof AlreadyDone || error instanceof Paused)) throw error;
    });
    return ran;
  }

  status(name: string, signal?: AbortSignal): Promise<Status> {
    return this.look(name, "", now() + PERSISTENCE_MS, signal);
  }

  /** The lock's holder now, and then after each change. It waits out any outage. */
  async *follow(name: string, signal?: AbortSignal): AsyncGenerator<Leader | null> {
    for (let version = ""; ; ) {
      const query = version && `?wait_ms=${POLL_MS}&after=${encodeURIComponent(version)}`;
      const status = await this.look(name, query, Number.POSITIVE_INFINITY, signal);
      if (status.version !== version) yield status.holders.find((holder) => holder.state === "active") ?? null;
      version = status.version;
    }
  }

  private async look(name: string, query: string, until: number, signal?: AbortSignal): Promise<Status> {
    for (let failures = 1; ; failures++) {
      const status = await this.servers
        .send<Status>(name, lockPath(name) + query, undefined, POLL_MS + REPLY_TIMEOUT_MS, signal)
        .catch((error) => this.servers.backOff(error, failures, until, signal));
      if (status) return status;
    }
  }

  private async hold<T>(names: string[], work: Work<T>, options: Options, isAny: boolean): Promise<T> {
    if (names.length === 0) throw new TypeError("give at least one name");
    const [claim, isInside] = [new Claim(this.batcher, [...new Set(names)], options, isAny), startedUnder(names)];
    const waitMs = options.waitMs ?? (options.once ? Number.POSITIVE_INFINITY : 0);
    // If the work that holds the lock awaits this call, a wait with no end would never end.
    const mayDeadlock = isInside && !isAny && !options.shared && !options.limit;
    await startRenewer();
    try {
      await claim.acquire(this.owner, mayDeadlock && waitMs === Number.POSITIVE_INFINITY ? 0 : waitMs);
    } catch (error) {
      await claim.withdraw(error);
      if (mayDeadlock && error instanceof Held) error.message += ", which started this call. To run under that lease, use lease.enter()";
      throw error;
    }
    return new Lease(claim).run(work);
  }
}
