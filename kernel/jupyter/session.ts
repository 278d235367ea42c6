// The main thread: joins the protocol to cells, displays and the library.
import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers";
import { provideCheckOutlets } from "../base/check-outlet.js";
import { connectInterrupts } from "../base/interrupts.js";
import { runWaitingWork } from "../base/next-turn.js";
import { strict } from "../base/strict.js";
import type { BreakIn } from "./cells/break-in.js";
import { checkCompleteness } from "./cells/completeness.js";
import { PROBE } from "./cells/debugger/names.js";
import { Probe } from "./cells/debugger/probe.js";
import { Evaluator } from "./cells/evaluator.js";
import { surviveFaults } from "./cells/faults.js";
import { fullHeapError } from "./cells/full-heap.js";
import { type Job, Jobs, type Outcome } from "./cells/jobs.js";
import { LiveValues } from "./cells/live-values.js";
import { loadCompiler } from "./cells/syntax.js";
import { type Bundle, bundleOf } from "../display/core/bundle.js";
import { createDisplay, isDisplayHandle } from "../display/core/display.js";
import { asHtml } from "../display/core/portable.js";
import type { Publish, Stage } from "../display/widgets/interact.js";
import { LIBRARY_URL, LIBRARY_VALUES } from "./library-names.js";
import { Library } from "./library.js";
import { createPrompt } from "./prompt.js";
import { type CommCall, CommRegistry } from "./protocol/comms.js";
import type { HeapWatch } from "./protocol/heap-watch.js";
import { listenToCompiles } from "../base/compile-listener.js";
import type { Json } from "../base/json.js";
import { CompileLine } from "./compile-line.js";
import type { ExecuteCall, Execution, Origin } from "./protocol/link.js";
import { signalChildren } from "./protocol/process-tree.js";
import type { SocketThread } from "./protocol/socket-thread.js";
import { replaceStandardStreams } from "./protocol/standard-streams.js";
import { listenToDownloads } from "../io/download-listener.js";
import { INCIDENTAL } from "../notebook/fingerprint/metadata.js";
import { Recorder } from "../notebook/recording/recorder.js";

/** How long the end of a cell waits for the checks of first dispatches. */
const CHECK_PATIENCE_MS = 350;

class Interrupted extends Error {
  override name = "Interrupted";
}

export function startSession(
  sockets: SocketThread,
  breakIn: BreakIn,
  heap: HeapWatch,
  folder: string,
  exit: (code: number) => void,
): void {
  const jobs = new Jobs<Origin>(() => breakIn.hasCutShort || heap.isFull, heap);
  breakIn.isBystanderRunning = () => jobs.isBystanderRunning;
  const library = new Library(() => sockets.emit({ willPaint: true }));
  const recorder = new Recorder(library);
  connectInterrupts({ shield: (work) => breakIn.shield(work), signal: () => jobs.current?.signal });
  let latestCell: Job<Origin> | undefined;
  const origin = (): Origin =>
    (jobs.current ?? latestCell)?.origin ?? { header: "{}", silent: true, allowStdin: false };
  const redirects = new AsyncLocalStorage<{ job: Job<Origin> | undefined; to: Publish }>();
  // An interrupt can leave a redirect in place, so each holds only for the job that made it.
  const redirect = (): Publish | undefined => {
    const found = redirects.getStore();
    return found?.job === jobs.current ? found?.to : undefined;
  };
  const publishTo = (to: Origin, type: string, content: Json): void => {
    if (!to.silent) sockets.publish(to, type, recorder.withNotes(content));
  };
  const publish: Publish = (type, content) => {
    const elsewhere = redirect();
    return elsewhere ? elsewhere(type, content) : publishTo(origin(), type, content);
  };

  const evaluator = new Evaluator(
    {
      folder,
      aliases: { metalbook: LIBRARY_URL },
      compileShaders: (source, place) => library.metalCells.compileCell(source, place),
      finishQueuedWork: () => library.finishQueuedWork(),
      onCode: (cell) => sockets.emit({ cell, origin: origin() }),
    },
    jobs,
  );
  const { variables, tracebacks } = evaluator;
  const isDefined = (name: string): boolean => variables.isDefined(name);
  const live = new LiveValues(variables);
  const comms = new CommRegistry((...message) => sockets.publish(origin(), ...message));

  function ask(text: string, password: boolean): string {
    if (!origin().allowStdin) throw new Error("prompt() needs a front end that accepts input, and this one does not");
    if (jobs.current?.state !== "running") throw new Error("prompt() works only while its cell is running");
    return sockets.input(text, password);
  }

  for (const name of LIBRARY_VALUES) variables.preload(name, () => library.exported(name));
  const display = createDisplay({ publish, draw: library.draw, metadataFor: library.metadataFor });
  const stage: Stage = {
    open: comms.api.open,
    registerTarget: comms.api.registerTarget,
    thisCell: () => publishTo.bind(undefined, origin()),
    redirect: (to, work) => redirects.run({ job: jobs.current, to }, work),
    traceback: (thrown) => tracebacks.report(thrown).traceback.join("\n"),
  };
  variables.preload("display", () => strict("display", Object.assign(display, library.displayExtras(display, stage))));
  listenToDownloads((name, totalBytes) => library.downloadBar(display, name, totalBytes));
  let compileLine: CompileLine | undefined;
  listenToCompiles((news) => compileLine?.hear(news));
  provideCheckOutlets(() => {
    const job = jobs.current;
    if (job?.state !== "running" || job !== latestCell || recorder.runner === "check") return undefined;
    return (found) =>
      sockets.publish(job.origin, "display_data", { data: library.drawFirstCheck(found), metadata: INCIDENTAL });
  });
  variables.preload("prompt", () => strict("prompt", createPrompt(ask)));
  variables.preload("comms", () => strict("comms", comms.api));
  recorder.start(comms.api);

  /** For replies, which no picture is added to. */
  function inlineBundleOf(value: unknown): Bundle | Promise<Bundle> {
    const bundle = bundleOf(value, library.draw);
    return bundle instanceof Promise ? bundle : asHtml(bundle);
  }

  let probe: Probe | undefined;
  Object.defineProperty(globalThis, Symbol.for(PROBE), {
    value: () => (probe ??= new Probe(evaluator, { bundleOf: inlineBundleOf, membersOf: library.membersOf })),
  });

  function showFault(heading: string, thrown: unknown): void {
    sockets.stream(origin(), "stderr", `${heading}:\n${stage.traceback(thrown)}\n`);
  }

  function finishCell(): void {
    try {
      library.finishQueuedWork();
    } finally {
      // `metalbook run` would not hear of findings that came after their cell.
      library.finishChecks(recorder.runner ? Infinity : CHECK_PATIENCE_MS);
    }
  }

  async function execute({ code, count, storeHistory, userExpressions }: ExecuteCall): Promise<Execution> {
    // Children of the last cell keep the pipes that they were given, so that their output stays with it.
    if (latestCell?.liveChildren.length) sockets.captureDescriptors(latestCell.origin);
    const from = origin();
    if (!from.silent) latestCell = jobs.current;
    // It bypasses the recorder, so that no provenance goes with it.
    compileLine = from.silent ? undefined : new CompileLine((...message) => sockets.publish(from, ...message));

    const source = { name: storeHistory ? `In [${count}]` : "In [ ]", text: code };
    const { result, help } = await evaluator.run(source).catch((thrown: unknown) => {
      // A fault in work that this cell queued must not be left for the next cell to find.
      try {
        finishCell();
      } catch (fault) {
        showFault("Work that the cell had queued failed too", fault);
      }
      throw thrown;
    });
    finishCell();
    const drawings = library.finishDrawings();
    if (drawings) await jobs.guard(drawings);
    const execution: Execution = { help, userExpressions: {} };
    const [value] = result ?? [];
    if (value !== undefined && !isDisplayHandle(value) && !origin().silent) {
      const data = await jobs.guard(bundleOf(value, library.draw));
      const metadata = library.metadataFor(value);
      publishTo(origin(), "execute_result", { execution_count: count, data, metadata });
      execution.output = String(data["text/plain"]).slice(0, 10_000);
    }
    for (const [name, text] of Object.entries(userExpressions)) {
      try {
        const [answer] = (await evaluator.evaluate({ name, text })) ?? [];
        execution.userExpressions[name] = { status: "ok", data: await inlineBundleOf(answer), metadata: {} };
      } catch (thrown) {
        execution.userExpressions[name] = { status: "error", ...tracebacks.report(thrown) };
      }
    }
    return execution;
  }

  const methods: Record<string, (parameters: never) => unknown> = {
    execute: (call: ExecuteCall) =>
      recorder.watch(
        call.code,
        () => execute(call),
        (content, type = "display_data") => publishTo(origin(), type, content),
      ),
    isComplete: (code: string) => checkCompleteness(code, isDefined),
    complete: ({ code, cursor }: { code: string; cursor: number }) => live.complete(code, cursor),
    describe: ({ code, cursor, detailed }: { code: string; cursor: number; detailed: boolean }) =>
      live.describe(code, cursor, detailed),
    listComms: (targetName?: string) => comms.list(targetName),
    // Not awaited: a handler that waits for the next message would otherwise hold that message up.
    comm: (call: CommCall) => void comms.receive(call),
  };

  function answer(method: string, outcome: Outcome<unknown>): void {
    if (method === "execute") {
      compileLine?.settle();
      compileLine = undefined;
    }
    if ("value" in outcome) return sockets.succeed(outcome.value);
    const error = tracebacks.report(outcome.thrown);
    if (method === "execute") return sockets.succeed({ error, userExpressions: {} } satisfies Execution);
    if (method === "comm") sockets.stream(jobs.latest!.origin, "stderr", `${error.traceback.join("\n")}\n`);
    sockets.fail(`${error.ename}: ${error.evalue}`);
  }

  /**
   * If the latest cell was not running when the heap filled, an earlier cell's timer may be the cause, so those are
   * stopped too.
   */
  function relieveHeap(cutShort: NodeJS.CallSite[]): Error {
    const cell = jobs.latest?.state === "running";
    const background = !(cell && (cutShort.length > 0 || jobs.latest!.metFullHeap)) && jobs.stopBackground();
    const error = fullHeapError(heap.rearm(), { cell, background });
    if (!cell && latestCell) {
      sockets.stream(latestCell.origin, "stderr", `${stage.traceback(tracebacks.restack(error, cutShort))}\n`);
    }
    return error;
  }

  function interrupt(): void {
    const job = jobs.latest;
    const sites = breakIn.acknowledge();
    const error = tracebacks.restack(
      heap.isFull ? relieveHeap(sites) : new Interrupted("The cell was stopped. Its variables are kept."),
      sites,
    );
    try {
      evaluator.recover();
      runWaitingWork();
      const children = job?.state === "running" ? job.awaitedChildren : [];
      if (children.length > 0) signalChildren("SIGINT", children);
      library.cancelQueuedWork();
    } finally {
      job?.stop(error);
    }
  }

  sockets.captureDescriptors();
  replaceStandardStreams((name, text) =>
    redirect() ? publish("stream", { name, text }) : sockets.stream(origin(), name, text),
  );
  surviveFaults(showFault, (error) => {
    const job = jobs.current;
    if (job?.state !== "running") return false;
    // Deferred, so that what `finally` blocks print comes before the reply.
    setImmediate(() => {
      evaluator.recover();
      job.stop(error);
    });
    return true;
  });
  sockets.obey({
    call: (method, parameters, from) =>
      jobs.start(
        from,
        () => methods[method](parameters as never),
        (outcome) => answer(method, outcome),
      ),
    interrupt,
    exit: () => {
      // Added last, so that it runs after the exit listeners of cells and of the library.
      process.on("exit", () => {
        process.on("SIGTERM", () => {});
        signalChildren("SIGTERM");
      });
      exit(0);
    },
  });
  loadCompiler();
}
