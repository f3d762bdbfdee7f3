// The TypeScript client, as tests/it/libraries/conformance.rs drives it.

import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Leasehold, LeaseholdError } from "leasehold";

const [action, list, ttl, wait, go] = process.argv.slice(2);
const [names, locks, cancel] = [list.split(","), new Leasehold(), new AbortController()];
const options = { ttlMs: Number(ttl), waitMs: Number(wait), limit: action === "limit" ? 2 : undefined, signal: cancel.signal };

async function toldToGo(signal) {
  while (!existsSync(go)) await sleep(20, undefined, { signal });
}

async function work(lease) {
  console.log("holding", lease.fence);
  await toldToGo(lease.signal).catch(() => console.log("lost"));
}

async function act() {
  if (action === "once" || action === "fail") {
    const run = (lease) => {
      console.log("attempt", lease.attempt);
      if (action === "fail") throw new Error("disk full");
    };
    if (!(await locks.once(names[0], "x", run, options))) console.log("skipped");
  } else if (action === "nest") {
    const { promise, resolve } = withResolvers();
    const stranger = promise.then(() => locks.lock(names, () => "entered")).catch((error) => error.name);
    const nest = async (outer) => {
      await locks.lock(names[0], (inner) => console.log(inner.fence === outer.fence ? "same" : "different"));
      resolve();
      console.log("stranger", await stranger);
      await work(outer);
    };
    await locks.lock(names, nest, options);
  } else {
    if (action === "cancel") toldToGo().then(() => cancel.abort());
    await locks.lock(names, work, options);
  }
}

function withResolvers() {
  const parts = {};
  parts.promise = new Promise((resolve) => Object.assign(parts, { resolve }));
  return parts;
}

const describe = (error) => (error instanceof LeaseholdError ? `error ${error.name}` : error === cancel.signal.reason ? "cancelled" : "error own");
console.log(await act().then(() => "ok", describe));
console.log(process.getActiveResourcesInfo().includes("Timeout") ? "a timer is left" : "clean");
