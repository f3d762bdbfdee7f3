import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { Held, Leasehold } from "leasehold";
import webpack from "webpack";
import "./server.mjs";

const [holder, folder] = [fileURLToPath(new URL("holder.mjs", import.meta.url)), mkdtempSync(`${tmpdir()}/bundles-`)];
after(() => rmSync(folder, { recursive: true }));

const withEsbuild = (options) => (outfile) => build({ entryPoints: [holder], bundle: true, platform: "node", outfile, ...options });
const bundlers = {
  "esbuild.cjs": withEsbuild({ format: "cjs" }),
  "esbuild-minified.mjs": withEsbuild({ format: "esm", minify: true }),
  "webpack.js": () => promisify(webpack)({ entry: holder, target: "node", mode: "production", output: { path: folder, filename: "webpack.js" } }),
};

for (const [name, bundle] of Object.entries(bundlers)) {
  test(`${name} keeps its lease while its event loop is blocked`, async () => {
    await bundle(`${folder}/${name}`);
    const program = spawn(process.execPath, [`${folder}/${name}`, name], { stdio: ["ignore", "pipe", "inherit"] });
    const ended = once(program, "exit");
    assert.equal(String(await Promise.race([once(program.stdout, "data"), ended])), "Held");
    await assert.rejects(new Leasehold().lock(name, () => {}, { waitMs: 3000 }), Held);
    assert.deepEqual(await ended, [0, null]);
  });
}

test("where no thread may start, it fails at once and says why", () => {
  const permission = process.allowedNodeEnvironmentFlags.has("--permission") ? "--permission" : "--experimental-permission";
  const { stdout, stderr } = spawnSync(process.execPath, [permission, "--allow-fs-read=*", holder, "forbidden"], { encoding: "utf8" });
  assert.match(stderr, /no worker thread starts/);
  assert.equal(stdout, "");
});
