// The kernel: `node main.js CONNECTION_FILE`. The socket thread is started before anything else is loaded, so that the
// two threads load side by side.
import { BreakIn } from "./jupyter/cells/break-in.js";
import { type Connection, readConnection } from "./jupyter/protocol/connection.js";
import { HeapWatch } from "./jupyter/protocol/heap-watch.js";
import { SocketThread } from "./jupyter/protocol/socket-thread.js";
import type { WorkerSetup } from "./jupyter/worker.js";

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

const breakIn = new BreakIn();
const heap = new HeapWatch();
const setup: WorkerSetup = { breakSlots: breakIn.slots, folder: process.cwd(), heapAlarms: heap.alarms };
const sockets = new SocketThread(new URL("./jupyter/worker.js", import.meta.url), connectionFromArguments(), setup);
const exit = process.exit.bind(process);
sockets.worker.on("error", (error) => {
  sockets.log(error.message);
  exit(1);
});

const { startSession } = await import("./jupyter/session.js");
startSession(sockets, breakIn, heap, setup.folder, exit);
