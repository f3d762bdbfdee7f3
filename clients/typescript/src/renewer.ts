// Renews all of a process's leases, a hundred to a request. It runs on a thread of its own, so that
// work which blocks the event loop keeps its lease.

import type { LookupAddress } from "node:dns";
import type { MessagePort } from "node:worker_threads";
import type { Problem } from "./errors";
import { addresses, MOST_BYTES, MOST_ITEMS, now, REPLY_TIMEOUT_MS, type Route, Servers } from "./servers";

export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Both threads see it. It is 0 once the lease is lost. */
export class Deadline {
  constructor(readonly cell: BigInt64Array = new BigInt64Array(new SharedArrayBuffer(8))) {}

  get at(): number {
    return Number(Atomics.load(this.cell, 0));
  }

  set at(ms: number) {
    Atomics.store(this.cell, 0, BigInt(Math.floor(ms)));
  }

  /** A loss is told a little before the lease's end. */
  extend(ttlMs: number, since: number): void {
    this.at = since + ttlMs - Math.min(ttlMs / 10, 1000);
  }
}

export interface Granted {
  route: Route;
  addresses: Map<string, LookupAddress[]>;
  names: string[];
  cell: BigInt64Array;
  ttlMs: number;
  since: number;
}

/** With neither field, the lease is to be renewed no more. The tokens of lost leases come back. */
export interface Order {
  token: string;
  granted?: Granted;
  note?: string;
}

interface Kept {
  token: string;
  names: string[];
  servers: Servers;
  deadline: Deadline;
  ttlMs: number;
  due: number;
  failures: number;
  isRenewing?: boolean;
  note?: string;
}

interface Result {
  lease?: { ttl_ms: number };
  problem?: Problem;
}

function* batches(leases: Kept[]): Generator<Kept[]> {
  let [batch, count, size]: [Kept[], number, number] = [[], 0, 0];
  for (const lease of leases) {
    const more = lease.names.join("").length + 60 * lease.names.length + (lease.note?.length ?? 0);
    if (batch.length > 0 && (count + lease.names.length > MOST_ITEMS || size + more > MOST_BYTES)) {
      yield batch;
      [batch, count, size] = [[], 0, 0];
    }
    batch.push(lease);
    [count, size] = [count + lease.names.length, size + more];
  }
  yield batch;
}

export class Renewer {
  private readonly kept = new Map<string, Kept>();
  private readonly servers = new Map<string, Servers>();
  /** Short leases, and those whose last renewal failed, go in lanes of their own. Each has one request under way. */
  private readonly busy = new Set<string>();
  private next = Number.POSITIVE_INFINITY;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly port: MessagePort) {
    port.on("message", (order: Order) => this.obey(order));
  }

  private obey({ token, granted, note }: Order): void {
    const known = this.kept.get(token);
    if (granted) {
      const [{ route, names, ttlMs, since }, id] = [granted, JSON.stringify(granted.route)];
      for (const [host, found] of granted.addresses) if (!addresses.has(host)) addresses.set(host, found);
      const servers = this.servers.get(id) ?? new Servers(route);
      this.servers.set(id, servers);
      this.kept.set(token, { token, names, servers, deadline: new Deadline(granted.cell), ttlMs, due: since + ttlMs / 4, failures: 0 });
      this.lookBy(since + ttlMs / 4);
    } else if (known && note) {
      known.note = note;
      this.hurry(known);
    } else {
      this.kept.delete(token);
    }
  }

  private hurry(lease: Kept): void {
    lease.due = Math.min(lease.due, now() + 100);
    this.lookBy(lease.due);
  }

  private lookBy(time: number): void {
    if (time >= this.next) return;
    clearTimeout(this.timer);
    this.next = time;
    this.timer = setTimeout(() => this.look(), Math.min(Math.max(time - now(), 5), LONGEST_TIMER_MS));
  }

  private look(): void {
    const [time, lanes, routes] = [now(), new Map<string, Kept[]>(), [...this.servers.values()]];
    this.next = Number.POSITIVE_INFINITY;
    for (const lease of this.kept.values()) {
      const lane = `${routes.indexOf(lease.servers)} ${lease.ttlMs < 10_000} ${lease.failures > 0}`;
      if (lease.deadline.at <= time) this.kept.delete(lease.token);
      else if (!lease.isRenewing && !this.busy.has(lane)) (lanes.get(lane) ?? lanes.set(lane, []).get(lane))?.push(lease);
    }
    for (const [lane, leases] of lanes) {
      const least = (of: (lease: Kept) => number) => leases.reduce((low, lease) => Math.min(low, of(lease)), Number.POSITIVE_INFINITY);
      const [due, timeoutMs] = [least((lease) => lease.due), Math.min(least((lease) => lease.ttlMs) / 5, REPLY_TIMEOUT_MS)];
      // Those that are nearly due come along, so that there are few rounds.
      if (due > time) this.lookBy(due);
      else void this.round(lane, leases.filter((lease) => lease.due - lease.ttlMs / 8 <= time), timeoutMs);
    }
  }

  private async round(lane: string, leases: Kept[], timeoutMs: number): Promise<void> {
    this.busy.add(lane);
    for (const lease of leases) lease.isRenewing = true;
    for (const batch of batches(leases.sort((one, other) => one.deadline.at - other.deadline.at))) {
      const held = batch.filter((lease) => this.kept.has(lease.token));
      if (held.length > 0) await this.renew(held, timeoutMs);
    }
    this.busy.delete(lane);
    this.lookBy(now());
  }

  private async renew(batch: Kept[], timeoutMs: number): Promise<void> {
    const [sent, notes] = [now(), batch.map((lease) => lease.note)];
    const leases = batch.flatMap(({ names, token, note }) => names.map((name, at) => ({ name, token, note: at === 0 ? note : undefined })));
    const reply = await batch[0].servers.send<{ results?: Result[] }>("renewals", "/v1/renewals", { leases }, timeoutMs).catch(() => undefined);
    const results = Array.isArray(reply?.results) ? reply.results : [];
    batch.forEach((lease, at) => {
      this.settle(lease, results.splice(0, lease.names.length), sent);
      if (lease.note !== notes[at]) this.hurry(lease);
    });
  }

  private settle(lease: Kept, results: Result[], sent: number): void {
    lease.isRenewing = false;
    if (!this.kept.has(lease.token) || lease.deadline.at <= now()) return;
    const lengths = results.flatMap((result) => result.lease?.ttl_ms ?? []);
    if (lengths.length === lease.names.length) {
      [lease.ttlMs, lease.failures] = [Math.min(...lengths), 0];
      lease.deadline.extend(lease.ttlMs, sent);
      lease.due = sent + lease.ttlMs / 4;
    } else if (results.some((result) => result.problem?.code === "lease_lost")) {
      lease.deadline.at = 0;
      this.port.postMessage(lease.token);
    } else {
      const allFailed = ++lease.failures % lease.servers.route.urls.length === 0;
      lease.due = now() + (allFailed ? Math.min(lease.ttlMs / 40, 250) * (1 + Math.random()) : 0);
    }
    this.lookBy(lease.due);
  }
}
