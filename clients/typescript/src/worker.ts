// The program of the renewer's thread. Its first message says that it runs.

import { parentPort } from "node:worker_threads";
import { Renewer } from "./renewer";

if (parentPort) {
  new Renewer(parentPort);
  parentPort.postMessage("");
}
