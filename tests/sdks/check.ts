// Takes the generated TypeScript client through a lease's life, and prints the fence.

import { Configuration, LocksApi, type Problem, ProblemFromJSON, type ResponseError } from "./index";

declare const process: { argv: string[] };
const [basePath, accessToken, name] = process.argv.slice(2);
const locks = new LocksApi(new Configuration({ basePath, accessToken }));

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
  console.log(fence);
}

main();
