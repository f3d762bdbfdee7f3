import { AsyncLocalStorage } from "node:async_hooks";
import { hostname } from "node:os";
import { AlreadyDone, Paused } from "./errors";
import { Lease, type Options, POLL_MS, REPLY_TIMEOUT_MS } from "./lease";
import { Servers, type Settings } from "./servers";

export * from "./errors";
export type { Lease, Options, Settings };

export type Work<T> = (lease: Lease) => T | Promise<T>;

export interface Leader {
  owner: string | null;
  note: string | null;
  fence: number;
}

interface Status {
  version: string;
  holders: (Leader & { state: string })[];
}

/** A client. One can serve a whole program. */
export class Leasehold {
  private readonly servers: Servers;
  private readonly owner: string;
  private readonly held = new AsyncLocalStorage<Lease[]>();

  constructor(settings: Settings = {}) {
    this.servers = new Servers(settings);
    this.owner = settings.owner ?? `${hostname()}:${process.pid}`;
  }

  /**
   * Holds the locks while `work` runs, and renews them. Whatever `work` calls may enter again.
   * Rejects with `Held` if the wait runs out, and with `Lost` after a loss.
   */
  async lock<T>(names: string | string[], work: Work<T>, options: Options = {}): Promise<T> {
    const [all, held] = [[...new Set([names].flat())], this.held.getStore() ?? []];
    const outer = held.find((lease) => lease.encloses(all, options));
    if (outer) {
      outer.check();
      const result = await work(outer);
      outer.check();
      return result;
    }
    const lease = new Lease(this.servers, all, options);
    return lease.hold(this.owner, () => this.held.run([...held, lease], () => work(lease)));
  }

  /**
   * Runs one occasion of a job, or stands by to take it over. A rejection fails the run.
   * Resolves to false if the occasion is done or cancelled, or the job is paused.
   */
  async once(name: string, id: string, work: Work<unknown>, options: Options = {}): Promise<boolean> {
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

  /** The lock's holder now, and then after each change. It waits out any outage. */
  async *follow(name: string, signal?: AbortSignal): AsyncGenerator<Leader | null> {
    for (let version = "", failures = 0; ; ) {
      const query = version && `?wait_ms=${POLL_MS}&after=${encodeURIComponent(version)}`;
      const status = await this.servers
        .send<Status>(`/v1/locks/${encodeURIComponent(name)}${query}`, undefined, POLL_MS + REPLY_TIMEOUT_MS, signal)
        .catch((error) => this.servers.backOff(error, ++failures, Number.POSITIVE_INFINITY, signal));
      if (status && status.version !== version) {
        version = status.version;
        yield status.holders.find((holder) => holder.state === "active") ?? null;
      }
    }
  }
}
