// The main thread's start: it tells the socket thread what to do, and only then loads the session.
import { createRequire } from "node:module";
import type { Worker } from "node:worker_threads";
import { BreakIn } from "./cells/break-in.js";
import { type Connection, readConnection } from "./protocol/connection.js";
import { HeapWatch } from "./protocol/heap-watch.js";
import { SocketThread } from "./protocol/socket-thread.js";
import type { WorkerSetup } from "./worker.js";

function connectionFromArguments(): Connection {
  const path = process.argv[2];
  try {
    if (path) return readConnection(path);
    console.error("Usage: node main.js CONNECTION_FILE\nJupyter runs this. `metalbook install` tells it how.");
  } catch (error) {
    console.error(`Cannot use the connection file ${path}: ${(error as Error).message}`);
  }
  return process.exit(2);
}

export function start(worker: Worker): void {
  const breakIn = new BreakIn();
  const heap = new HeapWatch();
  const setup: WorkerSetup = { breakSlots: breakIn.slots, folder: process.cwd(), heapAlarms: heap.alarms };
  const sockets = new SocketThread(worker, connectionFromArguments(), setup);
  const exit = process.exit.bind(process);
  worker.on("error", (error) => {
    sockets.log(error.message);
    exit(1);
  });

  const { startSession } = createRequire(import.meta.url)("./session.js") as typeof import("./session.js");
  startSession(sockets, breakIn, heap, setup.folder, exit);
}
