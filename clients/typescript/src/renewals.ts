// The application's end of the renewer's thread.

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { LeaseholdError } from "./errors";
import { WORKER } from "./generated/worker";
import type { Order } from "./renewer";

/** @internal By token. */
export const onLoss = new Map<string, () => void>();
let worker: Worker | undefined;
let started: Promise<void> | undefined;

async function start(): Promise<void> {
  const thread = new Worker(WORKER, { eval: true, execArgv: [] });
  await once(thread, "message");
  // If it dies, its leases are lost at their deadlines, and the next gets another.
  worker = thread.on("message", (token: string) => onLoss.get(token)?.()).on("error", () => {
    [worker, started] = [undefined, undefined];
  });
  worker.unref();
}

/** @internal No lock is asked for until its lease can be kept. */
export function startRenewer(): Promise<void> {
  started ??= start().catch((why) => {
    started = undefined;
    throw new LeaseholdError(`a lease cannot be kept here, because no worker thread starts to renew it: ${why}`);
  });
  return started;
}

/** @internal */
export function tellRenewer(order: Order): void {
  worker?.postMessage(order);
}
