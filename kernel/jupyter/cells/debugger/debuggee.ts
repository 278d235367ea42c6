import type { Debugger } from "node:inspector";
import { distUrl } from "../../../base/installation/package-root.js";
import type { LineBreakpoint, ShaderMove } from "../../../base/shader-debugger.js";
import type { Pauser } from "../interrupter.js";
import { pathOfCell } from "./cell-paths.js";
import { keepLoopsInterruptible, optimizeLoopsAgain } from "./hot-loops.js";
import { DISPATCH_URL, HANDSHAKE_URL } from "./names.js";
import { Target, type UserPlace } from "./target.js";

const NOT_THE_USERS = ["^node:", "/node_modules/", `^${distUrl.replace(/[^\w/]/g, "\\$&")}`];
/** A loop with no statement in it has nowhere to step to. */
const SETTLE_MILLISECONDS = 100;

export interface Frame {
  place: UserPlace;
  name: string;
  /** A shader's frame has none. Those come first. */
  callFrame?: Debugger.CallFrame;
}

export type StepKind = "stepOver" | "stepInto" | "stepOut";

interface Stepping {
  kind: StepKind | "pause";
  from?: Frame;
  depth?: number;
  hasSettled?: boolean;
}

interface Listener {
  stopped(reason: string, text?: string): void;
  continued(): void;
}

/** Breakpoints, pausing and stepping, by the lines that the user wrote. */
export class Debuggee implements Pauser {
  readonly target = new Target();
  /** By path. */
  readonly breakpoints = new Map<string, LineBreakpoint[]>();
  /** The user's frames while paused, innermost first. */
  frames?: Frame[];
  readonly #listener: Listener;
  readonly #installed = new Map<string, string[]>();
  #installing: Promise<unknown> = Promise.resolve();
  #handshakeScripts = new Set<string>();
  #dispatchScripts = new Set<string>();
  #step?: Stepping;
  #pauseAgain?: NodeJS.Timeout;
  /** While this is pending, V8 may be paused even though `frames` is unset. */
  #transition?: Promise<void>;

  constructor(listener: Listener) {
    this.#listener = listener;
    const { session, scripts } = this.target;
    session.on("Debugger.scriptParsed", ({ params: { scriptId, url } }) => {
      if (url === HANDSHAKE_URL) this.#handshakeScripts.add(scriptId);
      if (url === DISPATCH_URL) this.#dispatchScripts.add(scriptId);
      if (!/^(cell:|file:|\/)/.test(url) || NOT_THE_USERS.some((pattern) => new RegExp(pattern).test(url))) return;
      scripts.set(scriptId, url);
      if (this.breakpoints.size > 0) void this.#install([scriptId]);
    });
    session.on("Debugger.paused", ({ params }) => void (this.#transition = this.#onPause(params)));
  }

  async attach(): Promise<void> {
    await keepLoopsInterruptible(this.target);
    await this.target.post("Debugger.enable");
    await this.target.post("Debugger.setBlackboxPatterns", { patterns: NOT_THE_USERS });
    await this.target.call("attach", true);
  }

  /** Lets the main thread run on. */
  async detach(): Promise<void> {
    this.#step = undefined;
    await this.target.call("attach", false);
    await this.target.post("Debugger.disable");
    optimizeLoopsAgain();
    this.target.session.disconnect();
  }

  async setBreakpoints(path: string, breakpoints: LineBreakpoint[]): Promise<void> {
    this.breakpoints.set(path, breakpoints);
    await this.target.call("setShaderBreakpoints", path, breakpoints);
    await this.#install([...this.target.scripts.keys()], path);
  }

  async resume(kind?: StepKind): Promise<void> {
    const { frames } = this;
    if (!frames) throw new Error("Nothing is paused");
    await (this.#transition = frames[0].callFrame
      ? this.#resumeScript(frames, kind)
      : this.#resumeShader(frames, kind));
  }

  async pause(): Promise<void> {
    this.#step = { kind: "pause" };
    await this.target.post("Debugger.pause");
  }

  async forbidPauses(): Promise<void> {
    // The inspector's reply arrives after the event for any pause that has already begun.
    await this.target.post("Debugger.setSkipAllPauses", { skip: true });
    await this.#transition;
    this.#step = undefined;
    if (!this.frames) return;
    await this.target.call("prepareToTerminate");
    await this.#forgetPause();
    await this.target.post("Debugger.resume", { terminateOnResume: true });
  }

  allowPauses(): Promise<void> {
    return this.target.post("Debugger.setSkipAllPauses", { skip: false });
  }

  async #resumeScript(frames: Frame[], kind?: StepKind): Promise<void> {
    this.#step = kind && { kind, from: frames[0], depth: frames.length };
    await this.#forgetPause();
    await this.target.call("stepIntoShaders", kind === "stepInto");
    await this.target.post(`Debugger.${kind ?? "resume"}`);
  }

  /** A step past the kernel's end stops at the line after its dispatch. */
  async #resumeShader(frames: Frame[], kind?: StepKind): Promise<void> {
    const callers = frames.filter(({ callFrame }) => callFrame);
    this.#step = kind && { kind: "stepOver", from: callers[0], depth: callers.length };
    await this.#forgetPause();
    await this.#moveInShader(kind ?? "continue", callers);
  }

  async #moveInShader(kind: ShaderMove, callers: Frame[]): Promise<void> {
    const stop = await this.target.call("moveInShader", kind);
    if (!stop) return this.target.post(this.#step ? "Debugger.stepOut" : "Debugger.resume");
    const frames = stop.frames.map(({ name, file, line, column }) => ({
      name,
      place: { source: { ...file, path: pathOfCell(file.text) }, line, column },
    }));
    await this.#stop([...frames, ...callers], stop.reason, stop.text);
  }

  async #stop(frames: Frame[], reason: string, text?: string): Promise<void> {
    await this.target.call("stepIntoShaders", false);
    this.frames = frames;
    this.#step = undefined;
    this.#listener.stopped(reason, text);
  }

  async #forgetPause(): Promise<void> {
    this.frames = undefined;
    this.#listener.continued();
    await this.target.call("forgetValues");
    await this.target.post("Runtime.releaseObjectGroup", { objectGroup: "evaluated" });
  }

  async #onPause({ callFrames, reason, hitBreakpoints, data }: Debugger.PausedEventDataType): Promise<void> {
    const step = this.#step;
    if (this.#handshakeScripts.has(callFrames[0].location.scriptId)) {
      // Stepping off the end of one cell must not stop in the next.
      this.#step = undefined;
      await this.target.call("stepIntoShaders", false);
      await this.#installing;
      return this.target.post("Debugger.resume");
    }

    clearTimeout(this.#pauseAgain);
    const isException = reason === "exception" || reason === "promiseRejection";
    const isBreakpoint = Boolean(hitBreakpoints?.length);
    if (step?.kind === "pause" && !step.hasSettled && !isException && !isBreakpoint) return this.#settle(step);

    const places = await Promise.all(callFrames.map(async ({ location }) => (await this.target.locate([location]))[0]));
    const frames = callFrames.flatMap((callFrame, i) =>
      places[i] ? [{ place: places[i], name: callFrame.functionName, callFrame }] : [],
    );
    if (this.#dispatchScripts.has(callFrames[0].location.scriptId))
      return this.#moveInShader(step?.kind === "stepInto" ? "stepInto" : "continue", frames);
    if (step && !isException && !isBreakpoint) {
      // One line of the user's can be several statements, some of them generated.
      const { from, depth } = step;
      const stayed =
        frames.length === depth && places[0]?.line === from?.place.line && places[0]?.source === from?.place.source;
      if (!places[0] || stayed)
        return this.target.post(`Debugger.${step.kind === "stepInto" ? "stepInto" : "stepOver"}`);
    }
    if (frames.length === 0) return this.target.post("Debugger.resume");

    if (isException)
      return this.#stop(frames, "exception", (data as { description?: string }).description?.split("\n")[0]);
    await this.#stop(frames, isBreakpoint || !step ? "breakpoint" : step.kind === "pause" ? "pause" : "step");
  }

  /** Code that V8 paused as it ran can go on for a while after an interrupt. At the end of a step, it cannot. */
  async #settle(step: Stepping): Promise<void> {
    step.hasSettled = true;
    this.#pauseAgain = setTimeout(() => {
      if (this.#step === step) void this.target.post("Debugger.pause");
    }, SETTLE_MILLISECONDS);
    await this.target.post("Debugger.stepInto");
  }

  /** Makes the scripts' breakpoints match the user's, in one source or in any. */
  #install(scriptIds: string[], onlyPath?: string): Promise<unknown> {
    const installIn = async (scriptId: string): Promise<void> => {
      const source = await this.target.sourceOf(scriptId);
      if (!source || (onlyPath && source.path !== onlyPath)) return;
      const installed = this.#installed.get(scriptId) ?? [];
      this.#installed.set(scriptId, installed);
      for (const breakpointId of installed.splice(0))
        await this.target.post("Debugger.removeBreakpoint", { breakpointId });
      const wanted = this.breakpoints.get(source.path) ?? [];
      if (wanted.length === 0) return;
      const entries = await this.target.entriesOfLines(scriptId);
      const taken = new Set<Debugger.Location>();
      for (const { line, condition } of wanted) {
        const location = entries.get(line) ?? entries.get(firstLineOfCode(source.text, line));
        if (!location || taken.has(location)) continue;
        taken.add(location);
        const set = await this.target.post<{ breakpointId: string }>("Debugger.setBreakpoint", { location, condition });
        installed.push(set.breakpointId);
      }
    };
    // A script that has been collected takes no breakpoints, and needs none.
    return (this.#installing = this.#installing.then(() => Promise.allSettled(scriptIds.map(installIn))));
  }
}

/** A breakpoint on a blank line, a comment or a function's heading stands for the code that follows. */
function firstLineOfCode(text: string, line: number): number {
  const following = text.split("\n").slice(line - 1);
  return line + following.findIndex((content) => !/^\s*($|\/[/*]|\*)|\{\s*$/.test(content));
}
