// Node loads the CommonJS build for `import` too, so a program has one copy of each error class.
// Bundlers take the ES build.

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const common = { bundle: true, platform: "node", target: "node20" };

// A bundle has no file to start a thread from, so the thread's program travels as a string.
const [worker] = buildSync({ ...common, entryPoints: ["src/worker.ts"], write: false }).outputFiles;
mkdirSync("src/generated", { recursive: true });
writeFileSync("src/generated/worker.ts", `/** @internal */\nexport const WORKER: string = ${JSON.stringify(worker.text)};\n`);

rmSync("dist", { recursive: true, force: true });
buildSync({ ...common, entryPoints: ["src/index.ts"], format: "cjs", outfile: "dist/index.js" });
buildSync({ ...common, entryPoints: ["src/index.ts"], format: "esm", outfile: "dist/index.mjs" });
