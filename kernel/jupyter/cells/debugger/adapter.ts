// The debug adapter protocol, with Jupyter's additions.
import { existsSync, readFileSync } from "node:fs";
import type { LineBreakpoint } from "../../../base/shader-debugger.js";
import { MARK } from "../variables.js";
import { CELL_PATHS, pathOfCell } from "./cell-paths.js";
import { Debuggee, type Frame } from "./debuggee.js";
import { Remote } from "./target.js";

type Json = Record<string, unknown>;

const THREAD = { id: 1, name: "Cells" };
const CAPABILITIES = {
  supportsConfigurationDoneRequest: true,
  supportsConditionalBreakpoints: true,
  supportsEvaluateForHovers: true,
  exceptionBreakpointFilters: [{ filter: "raised", label: "Thrown exceptions", default: false }],
};

export class DebugAdapter {
  readonly #emit: (event: Json) => void;
  /** The text of cells, by path. */
  readonly #cells = new Map<string, string>();
  #debuggee?: Debuggee;
  #exceptionFilters: string[] = [];
  #sequence = 0;

  readonly #commands: Record<string, (parameters: never) => unknown> = {
    debugInfo: () => ({
      ...CELL_PATHS,
      isStarted: this.#debuggee !== undefined,
      breakpoints: [...(this.#debuggee?.breakpoints ?? [])].map(([source, breakpoints]) => ({ source, breakpoints })),
      stoppedThreads: this.#debuggee?.frames ? [THREAD.id] : [],
      richRendering: true,
      copyToGlobals: true,
      exceptionPaths: ["JavaScript"],
      exceptionFilters: this.#exceptionFilters,
    }),
    initialize: async () => {
      this.#debuggee ??= new Debuggee({
        stopped: (reason, text) =>
          this.#event("stopped", { reason, text, threadId: THREAD.id, allThreadsStopped: true }),
        continued: () => this.#event("continued", { threadId: THREAD.id, allThreadsContinued: true }),
      });
      await this.#debuggee.attach();
      return CAPABILITIES;
    },
    attach: () => this.#event("initialized", {}),
    configurationDone: () => {},
    disconnect: async () => {
      const debuggee = this.#debuggee;
      this.#debuggee = undefined;
      this.#exceptionFilters = [];
      await debuggee?.detach();
      this.#event("terminated", {});
    },
    dumpCell: ({ code }: { code: string }) => {
      this.#cells.set(pathOfCell(code), code);
      return { sourcePath: pathOfCell(code) };
    },
    source: ({ source: { path } }: { source: { path: string } }) => {
      if (!this.#cells.has(path) && !existsSync(path)) throw new Error(`There is no source at ${path}`);
      return { content: this.#cells.get(path) ?? readFileSync(path, "utf8"), mimeType: "text/typescript" };
    },
    setBreakpoints: async ({
      source,
      breakpoints = [],
    }: {
      source: { path: string };
      breakpoints?: LineBreakpoint[];
    }) => {
      await this.#attached.setBreakpoints(source.path, breakpoints);
      return { breakpoints: breakpoints.map(({ line }) => ({ verified: true, line, source })) };
    },
    setExceptionBreakpoints: async ({ filters = [] }: { filters?: string[] }) => {
      this.#exceptionFilters = filters;
      await this.#attached.target.post("Debugger.setPauseOnExceptions", {
        state: filters.includes("raised") ? "all" : "none",
      });
    },
    threads: () => ({ threads: [THREAD] }),
    modules: () => ({ modules: [], totalModules: 0 }),
    continue: () => this.#attached.resume().then(() => ({ allThreadsContinued: true })),
    next: () => this.#attached.resume("stepOver"),
    stepIn: () => this.#attached.resume("stepInto"),
    stepOut: () => this.#attached.resume("stepOut"),
    pause: () => this.#attached.pause(),
    stackTrace: () => {
      const stackFrames = (this.#attached.frames ?? []).map((frame, index) => this.#describeFrame(frame, index + 1));
      return { stackFrames, totalFrames: stackFrames.length };
    },
    scopes: ({ frameId }: { frameId: number }) => this.#scopes(frameId),
    variables: async ({ variablesReference }: { variablesReference: number }) => ({
      variables: await this.#attached.target.call("children", variablesReference),
    }),
    inspectVariables: async () => {
      const { target, frames } = this.#attached;
      if (!frames) await target.call("forgetValues");
      return { variables: await target.call("children", await target.call("globals")) };
    },
    richInspectVariables: async ({ variableName, frameId }: { variableName: string; frameId?: number }) => ({
      data: await this.#attached.target.call("draw", await this.#evaluate(variableName, frameId)),
      metadata: {},
    }),
    evaluate: async ({ expression, frameId }: { expression: string; frameId?: number }) => {
      const { value, ...rest } = await this.#attached.target.call(
        "describe",
        await this.#evaluate(expression, frameId),
      );
      return { result: value, ...rest };
    },
    copyToGlobals: async (copy: { srcVariableName: string; dstVariableName: string; srcFrameId: number }) => {
      const value = await this.#evaluate(copy.srcVariableName, copy.srcFrameId);
      await this.#attached.target.call("declare", copy.dstVariableName, value);
    },
  };

  constructor(emit: (event: Json) => void) {
    this.#emit = emit;
  }

  async handle({ seq, command, arguments: parameters }: Json): Promise<Json> {
    const response = { type: "response", request_seq: seq, command };
    try {
      if (!Object.hasOwn(this.#commands, String(command))) throw new Error(`The debugger has no command "${command}"`);
      const body = await this.#commands[String(command)]((parameters ?? {}) as never);
      return { ...response, seq: ++this.#sequence, success: true, body: body ?? {} };
    } catch (error) {
      return { ...response, seq: ++this.#sequence, success: false, message: (error as Error).message, body: {} };
    }
  }

  get debuggee(): Debuggee | undefined {
    return this.#debuggee;
  }

  get #attached(): Debuggee {
    if (!this.#debuggee) throw new Error("The debugger has not been initialized");
    return this.#debuggee;
  }

  #event(event: string, body: Json): void {
    this.#emit({ type: "event", seq: ++this.#sequence, event, body });
  }

  #evaluate(code: string, frameId?: number): Promise<Remote> {
    const { target, frames } = this.#attached;
    const index = (frameId ?? 1) - 1;
    const frame = frames?.[index];
    if (frame && !frame.callFrame) return target.callForRemote("evaluateInShader", code, index);
    return target.evaluate(code, frame?.callFrame?.callFrameId);
  }

  #describeFrame({ place: { source, line, column }, name: functionName }: Frame, id: number): Json {
    if (source.path !== source.name) this.#cells.set(source.path, source.text);
    const name = functionName.startsWith(MARK) ? source.name : functionName || "(anonymous)";
    return { id, name, line, column, source: { name: source.name, path: source.path, sourceReference: 0 } };
  }

  async #scopes(frameId: number): Promise<Json> {
    const { target, frames } = this.#attached;
    const frame = frames?.[frameId - 1];
    if (!frame) throw new Error(`There is no frame ${frameId}`);
    const chain = frame.callFrame?.scopeChain.filter(({ type }) => type !== "global" && type !== "script");
    const locals = await (chain
      ? target.call("scope", ...chain.map(({ object }) => new Remote(object)))
      : target.call("shaderScope", frameId - 1));
    const scopes = [
      { name: "Locals", variablesReference: locals, expensive: false },
      { name: "Globals", variablesReference: await target.call("globals"), expensive: false },
    ];
    // A front end shows the first scope, and at a cell's top level there may be only globals.
    return { scopes: (await target.call("children", locals)).length > 0 ? scopes : scopes.slice(1) };
  }
}
