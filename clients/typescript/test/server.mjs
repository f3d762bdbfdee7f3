// One real server for a test file. `cargo build` makes it, or LEASEHOLD_BINARY names it.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

const binary = process.env.LEASEHOLD_BINARY ?? fileURLToPath(new URL("../../../target/debug/leasehold", import.meta.url));
const server = spawn(binary, ["serve", "--memory", "--listen", "127.0.0.1:0"]);
after(() => server.kill());

process.env.LEASEHOLD_URL = await new Promise((resolve, reject) => {
  server.on("error", reject).on("exit", reject);
  createInterface(server.stderr).on("line", (line) => line.includes("listening on ") && resolve(line.split("listening on ")[1]));
});
