// Takes the generated TypeScript client through a lease's life, and prints the fence.

import { Configuration, JobsApi, LocksApi, type Problem, ProblemFromJSON, type ResponseError } from "./index";

declare const process: { argv: string[] };
const [basePath, accessToken, name] = process.argv.slice(2);
const config = new Configuration({ basePath, accessToken });
const [locks, jobs] = [new LocksApi(config), new JobsApi(config)];

function expect(actual: unknown, wanted: unknown): void {
  if (actual !== wanted) throw new Error(`${actual} is not ${wanted}`);
}

async function refusal(call: Promise<unknown>): Promise<Problem> {
  const error = await call.then(() => null, (error: ResponseError) => error);
  if (error === null) throw new Error("the call was not refused");
  return ProblemFromJSON(await error.response.json());
}

async function main(): Promise<void> {
  const acquireRequest = { ttlMs: 60000, owner: "typescript", once: "typescript" };
  const { token, fence } = await locks.acquire({ name, acquireRequest });
  const held = await refusal(locks.acquire({ name }));
  expect(held.code, "held");
  expect(held.holders?.[0].fence, fence);
  expect((await locks.renew({ name, renewRequest: { token } })).fence, fence);
  expect((await locks.release({ name, releaseRequest: { token, outcome: "done" } })).name, name);
  expect((await refusal(locks.renew({ name, renewRequest: { token } }))).code, "lease_lost");

  const both = await locks.acquireAll({ acquireAllRequest: { names: ["b", "a"] } });
  expect(both.leases[0].name, "a");
  const releaseAllRequest = { names: ["a", "c"], token: both.token };
  expect((await locks.releaseAll({ releaseAllRequest })).lost[0], "c");

  expect((await jobs.listJobs()).jobs[0].lastRun?.fence, fence);
  expect((await jobs.pauseJob({ name })).state, "paused");
  expect((await jobs.listRuns({ name })).runs[0].outcome, "done");
  console.log(fence);
}

main();
