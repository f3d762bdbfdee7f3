// The TypeScript client, as tests/it/libraries/conformance.rs drives it.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, open, openSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Held, Leasehold, LeaseholdError } from "leasehold";

const [action, list, ttl, wait, go] = process.argv.slice(2);
const [names, locks, cancel] = [list.split(","), new Leasehold(), new AbortController()];
const options = { ttlMs: Number(ttl), waitMs: Number(wait), limit: action === "limit" ? 2 : undefined };
const times = (count, call) => Promise.all(Array.from({ length: count }, (_, at) => call(at)));
const unlessHeld = (error) => (error instanceof Held ? 0 : Promise.reject(error));
let inside = 0;

async function toldToGo(signal) {
  while (!existsSync(go)) await sleep(20, undefined, { signal });
}

async function work(lease) {
  console.log("holding", lease.fence);
  await toldToGo(lease.signal).catch(() => console.log("lost"));
}

async function count() {
  inside++;
  await sleep(10);
  return inside--;
}

const actions = {
  hold: () => locks.lock(names, work, options),
  cancel() {
    toldToGo().then(() => cancel.abort());
    return locks.lock(names, work, { ...options, signal: cancel.signal });
  },
  async once() {
    const run = (lease) => {
      console.log("attempt", lease.attempt);
      if (action === "fail") throw new Error("disk full");
    };
    if (!(await locks.once(names[0], "x", run, options))) console.log("skipped");
  },
  nest() {
    const nest = async (outer) => {
      await outer.enter(() => outer.enter((inner) => console.log(inner.fence === outer.fence ? "same" : "different")));
      console.log("stranger", await locks.lock(names, () => "entered", { waitMs: Number.POSITIVE_INFINITY }).catch((error) => error.name));
      await work(outer);
    };
    return locks.lock(names, nest, options);
  },
  async parallel() {
    const counts = await times(4, () => locks.lock(names, count, options));
    await locks.lock(names, async (lease) => {
      // Each leaves something running, which the next must also wait for.
      const [left, detach] = [[], () => left.push(lease.enter(count))];
      await times(2, () => lease.enter(detach));
      counts.push(...(await times(2, () => lease.enter(count))), ...(await Promise.all(left)));
      inside++;
      counts.push(...(await times(2, () => locks.lock(names, count).catch(unlessHeld))));
    });
    console.log("most", Math.max(...counts), "ran", counts.filter(Boolean).length);
    await locks.lock(names, async function* () {}).then(() => console.log("a generator is taken"), () => {});
  },
  async outlast() {
    const linger = (lease) => [lease.enter(() => once(cancel.signal, "abort"))];
    const [inner] = await locks.lock(names, linger, options);
    console.log("held", (await locks.status(names[0])).held);
    cancel.abort();
    await inner;
  },
  pool() {
    const note = (lease) => {
      console.log("took", lease.name);
      lease.note = "é".repeat(200);
      return work(lease);
    };
    return locks.any(names, note, options);
  },
  async see() {
    console.log("status", (await locks.status(names[0])).holders[0].owner);
    const held = await actions.hold().catch((error) => error);
    console.log(held.lock, held.holders[0].owner, held.message.includes(names[0]) && held.message.includes("web-7"));
  },
  async cycles() {
    for (let n = 0; n < 100; n++) await locks.lock(names, () => {}, options);
  },
  async crowd() {
    const refusal = (at) => locks.lock(names[at], () => "", options).catch((error) => ` ${at} ${error.name.replace("LeaseholdError", "other")}`);
    console.log(`refused${(await times(names.length, refusal)).join("")}`);
  },
  many(n = 0) {
    return locks.lock(`many-${n}`, (lease) => (n + 1 < Number(list) ? actions.many(n + 1) : work(lease)), options);
  },
  // Opening a pipe that has no writer keeps one of the pool's threads, so no name can be looked up.
  busy() {
    const block = () => {
      execFileSync("mkfifo", [`${go}.pipe`]);
      for (let n = 0; n < 4; n++) open(`${go}.pipe`, "r", () => {});
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1.5 * options.ttlMs);
    };
    return locks.lock(names, block, options).finally(() => openSync(`${go}.pipe`, "w"));
  },
};

const describe = (error) => (error instanceof LeaseholdError ? `error ${error.name}` : error === cancel.signal.reason ? "cancelled" : "error own");
console.log(await actions[{ fail: "once", limit: "hold" }[action] ?? action]().then(() => "ok", describe));
