import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { Held, Leasehold } from "leasehold";
import "./server.mjs";

test("import and require give the same classes", () => {
  assert.equal(createRequire(import.meta.url)("leasehold").Held, Held);
});

test("a second request is a stranger, and is told how to enter", async () => {
  const locks = new Leasehold();
  await locks.lock("x", async (lease) => {
    await assert.rejects(locks.lock("x", () => {}, { waitMs: Number.POSITIVE_INFINITY }), /lease\.enter/);
    assert.equal(await lease.enter((inner) => inner.enter(({ fence }) => fence)), lease.fence);
  });
});

test("once with a wait of zero gives up at once", async () => {
  const locks = new Leasehold();
  const rival = () => locks.once("job", "1", () => {}, { waitMs: 0 });
  assert.equal(await locks.once("job", "1", () => assert.rejects(rival(), Held)), true);
  assert.equal(await rival(), false);
});
