// The socket thread: joins the protocol to the parts of the language that must work while a cell is busy.
import { once } from "node:events";
import { readFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort } from "node:worker_threads";
import type { Bundle } from "../display/core/bundle.js";
import type { Assistance } from "./assistance.js";
import type { DebugAdapter } from "./cells/debugger/adapter.js";
import type { CheckedCell } from "./cells/evaluator.js";
import type { LinkSetup, Origin } from "./protocol/link.js";

export interface WorkerSetup {
  breakSlots: Int32Array;
  folder: string;
  /** A pipe of `HeapAlarm`s. */
  heapAlarms: number;
}

const ASSISTANCE_DELAY_MILLISECONDS = 25;

// Nothing native is loaded before this. The main thread may yet exit with an error, which would abort an addon midway.
const [{ link, extra: setup }] = (await once(parentPort!, "message")) as [{ link: LinkSetup; extra: WorkerSetup }];
const require = createRequire(import.meta.url);
const log = (line: string): void => void writeSync(link.logDescriptor, `[metalbook] ${line}\n`);
const { bindSockets } = require("./protocol/sockets.js") as typeof import("./protocol/sockets.js");
// The client is already trying to connect, so the rest is loaded afterwards.
const sockets = await bindSockets(link.connection, log);
const { serve } = require("./protocol/server.js") as typeof import("./protocol/server.js");
const { HeapAlarm } = require("./protocol/heap-watch.js") as typeof import("./protocol/heap-watch.js");
const { stdio } = require("./protocol/stdio-addon.js") as typeof import("./protocol/stdio-addon.js");
const { Sweeper } = require("../base/sweeper.js") as typeof import("../base/sweeper.js");
const { Interrupter } = require("./cells/interrupter.js") as typeof import("./cells/interrupter.js");
const { WORKSPACE_PREFIX } =
  require("./cells/types/workspace-prefix.js") as typeof import("./cells/types/workspace-prefix.js");
const { trimHeapSoon } = require("./trim-heap.js") as typeof import("./trim-heap.js");
// From V8 13, unrolling a short loop, such as the one in `Array(100)`, can take the check for interrupts out of the loop
// around it. Flags are shared by all threads.
if (Number.parseInt(process.versions.v8) >= 13) {
  (await import("node:v8")).setFlagsFromString("--no-turboshaft-loop-unrolling");
}
const { version, dependencies } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
const appleProblem =
  process.platform === "darwin" ? (await import("../backends/metal/addon.js")).appleProblem() : undefined;

const info = {
  implementation: "metalbook",
  implementation_version: version,
  language_info: {
    name: "typescript",
    version: dependencies.typescript.replace("^", ""),
    mimetype: "text/x.typescript",
    file_extension: ".ts",
    pygments_lexer: "typescript",
    codemirror_mode: "typescript",
  },
  banner: [`Metalbook ${version}: TypeScript and Metal shaders on Node ${process.version}`, appleProblem]
    .join("\n")
    .trim(),
  supported_features: ["debugger"],
  // What front ends read before protocol 5.5.
  debugger: true,
  help_links: [{ text: "TypeScript", url: "https://www.typescriptlang.org/docs/" }],
};

serve(link, sockets, log, (main, iopub) => {
  const sweeper = new Sweeper((error) => log(`Nothing will tidy up if this kernel is killed: ${error.message}`));
  if (stdio.leadsProcessGroup()) sweeper.terminateGroup(process.pid);
  sweeper.remove(WORKSPACE_PREFIX);
  const interrupter = new Interrupter(setup.breakSlots);
  // Loaded a moment after the first cell starts, so that a quick result does not wait for it.
  let assistance: Promise<Assistance> | undefined;
  const assist = (): Promise<Assistance> =>
    (assistance ??= sleep(ASSISTANCE_DELAY_MILLISECONDS)
      .then(() => import("./assistance.js"))
      .then(({ Assistance }) => new Assistance(main, setup.folder, log)));
  let adapter: Promise<DebugAdapter> | undefined;
  let debugParent = "{}";

  main.on("event", async (event) => {
    const { cell, origin, willPaint } = event as { cell: CheckedCell; origin: Origin; willPaint?: true };
    // The painter loads while the main thread loads the library. A failure is reported with the first picture.
    if (willPaint) return void import("../display/core/paint.js").catch(() => {});
    (await assist()).check(cell, (text) => origin.silent || iopub.stream("stderr", origin.header, text));
  });
  main.on("answer", trimHeapSoon);
  iopub.paint = async (output) => {
    try {
      return await (await import("../display/core/paint.js")).withPicture(output);
    } catch (error) {
      log(`A picture is sent as HTML, since it could not be painted: ${error}`);
      const { asHtml } = await import("../display/core/portable.js");
      return { ...output, data: asHtml(output.data as Bundle) };
    }
  };
  const breakIn = async (onStuck: () => void): Promise<void> => interrupter.breakIn(onStuck, (await adapter)?.debuggee);
  new Socket({ fd: setup.heapAlarms, writable: false }).on("data", async (alarms: Buffer) => {
    if (alarms.includes(HeapAlarm.full)) {
      main.requestInterrupt();
      // A main thread that is slow to answer is collecting garbage, and not waiting for a child.
      await breakIn(() => {});
    }
    if (alarms.includes(HeapAlarm.hugeObject)) await (await import("./cells/huge-arrays.js")).protectHugeArrays();
  });
  return {
    info,
    complete: async (...request) => (await assist()).complete(...request),
    inspect: async (...request) => (await assist()).inspect(...request),
    debug: async (request, header) => {
      debugParent = header;
      adapter ??= import("./cells/debugger/adapter.js").then(
        ({ DebugAdapter }) => new DebugAdapter((event) => iopub.publish("debug_event", debugParent, event)),
      );
      return (await adapter).handle(request);
    },
    breakIn,
    close: async () => {
      (await assistance)?.close();
      sweeper.cancel();
    },
  };
});
