// Holds a lease of 2 s while it blocks the event loop for 5 s.

import { writeSync } from "node:fs";
import { Leasehold } from "leasehold";

const [locks, name] = [new Leasehold(), process.argv[2]];
const work = async () => {
  writeSync(1, await locks.lock(name, () => "entered").catch((error) => error.name));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5000);
};
locks.lock(name, work, { ttlMs: 2000 });
