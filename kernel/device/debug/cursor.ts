// Stepping through a shader is moving through a recording of one threadgroup. The dispatch itself runs afterwards.
import { isDeepStrictEqual } from "node:util";
import { formatCount } from "../../base/numbers.js";
import type {
  ShaderCursor,
  ShaderDebugger,
  ShaderMove,
  ShaderStop,
  ShaderVariable,
} from "../../base/shader-debugger.js";
import type { Outline, Site } from "../../msl/debug/outline.js";
import type { Shader } from "../../msl/shader.js";
import type { SourceFile } from "../../msl/token.js";
import type { PipelineSource } from "../backend.js";
import type { Planned } from "../inspection/observed.js";
import { placeOf } from "./places.js";
import { groupCounts, nameOf } from "./groups.js";
import { Recording, mostSteps, recordLogs } from "./recording.js";
import type { Logs } from "./request.js";
import { type Stop, sitesAt, stopsOf } from "./stops.js";
import { ThreadView } from "./variables.js";
import type { Visit } from "./visits.js";

const searchMs = 5000;

const fileLists = new WeakMap<Shader, SourceFile[]>();

function filesOf(shader: Shader): SourceFile[] {
  if (!fileLists.has(shader)) fileLists.set(shader, [...new Set(shader.program.code.tokens.map(({ file }) => file))]);
  return fileLists.get(shader)!;
}

class Cursor implements ShaderCursor {
  private recording: Recording | undefined;
  private readonly maxSteps: number;
  private stops: readonly Stop[] = [];
  private at = -1;
  /** The statement that is shown: its line's first, or the one that faults. */
  private visit: Visit | undefined;
  /** The lanes in which a breakpoint's condition held, or that faulted. Steps keep to them. */
  private followed: ReadonlySet<number> | undefined;
  private hasShownFault = false;

  constructor(
    private readonly planned: Planned,
    private readonly host: ShaderDebugger,
  ) {
    this.maxSteps = mostSteps(planned.grid);
  }

  move(kind: ShaderMove): ShaderStop | undefined {
    if (this.recording) return this.advance(kind);
    if (kind !== "stepInto") return this.search();
    this.load(recordLogs(this.planned, 0, this.maxSteps)!);
    return this.advance(kind);
  }

  variables(frame: number): [string, ShaderVariable][] {
    const view = this.viewOf(this.stack()[frame]);
    const stored = frame === 0 ? (this.stops[this.at].previous?.visits ?? []) : [];
    const barrier = this.stops
      .slice(0, this.at)
      .flatMap(({ visits }) => visits)
      .findLast((each) => each.snapshot >= 0 && !this.stack().includes(each));
    return [
      view.threads(),
      ...view.variables(),
      ...stored.flatMap((visit) => this.viewOf(visit).stores()),
      ...(barrier ? this.viewOf(barrier).memory() : []),
    ];
  }

  evaluate(expression: string, frame: number): unknown {
    const values = this.viewOf(this.stack()[frame]).evaluate(expression);
    return values.every((value) => isDeepStrictEqual(value, values[0])) ? values[0] : values;
  }

  private viewOf(visit: Visit): ThreadView {
    return new ThreadView(this.planned, this.recording!, visit, this.followed);
  }

  private stack(): Visit[] {
    const visits: Visit[] = [];
    for (let visit = this.visit; visit; visit = visit.caller) visits.push(visit);
    return visits;
  }

  /** With their conditions. An empty one always holds. */
  private breakpoints(outline: Pick<Outline, "sites">): Map<Site, string> {
    const entries = filesOf(this.planned.source.library.shader).flatMap((file) =>
      this.host
        .breakpointsIn(file)
        .flatMap(({ line, condition }) => sitesAt(outline, file, line).map((site) => [site, condition ?? ""] as const)),
    );
    return new Map(entries);
  }

  private load(logs: Logs): void {
    this.at = -1;
    this.recording = new Recording(this.planned, logs, this.maxSteps);
    this.stops = stopsOf(this.recording.visits.started);
  }

  /** Finds the first threadgroup that stops. */
  private search(): ShaderStop | undefined {
    const { planned } = this;
    const count = groupCounts(planned.grid).reduce((a, b) => a * b);
    const sites = (outline: Outline): number[] => Array.from(this.breakpoints(outline).keys(), ({ id }) => id);
    const deadline = performance.now() + searchMs;
    for (let from = 0; from < count;) {
      if (performance.now() > deadline)
        return this.warn(
          `none of the first ${formatCount(from)} threadgroups stopped, and the debugger looked no further`,
        );
      const logs = recordLogs(planned, { from, sites }, this.maxSteps);
      if (!logs) return undefined;
      from = logs.group + 1;
      if (!logs.isFound && logs.wasCut) return this.warnOfCut();
      if (!logs.isFound) continue;
      this.load(logs);
      const stop = this.advance("continue");
      if (stop || this.recording!.visits.cutAt) return stop;
    }
    return undefined;
  }

  private advance(kind: ShaderMove): ShaderStop | undefined {
    const recording = this.recording!;
    const breakpoints = this.breakpoints(recording);
    const depth = this.at < 0 ? 1 : this.visit!.depth;
    const deepest = { continue: 0, stepOut: depth - 1, stepOver: depth, stepInto: Infinity }[kind];
    if (kind === "continue") this.followed = undefined;
    const fault = (): ShaderStop | undefined => (this.at < 0 ? undefined : this.faultIn(this.stops[this.at]));
    for (let stop = fault(); ; stop = fault()) {
      if (stop) return stop;
      if (this.at + 1 === this.stops.length) break;
      const { visits } = this.stops[++this.at];
      const hit = visits.find(({ site }) => breakpoints.has(site));
      const own = visits.find((visit) => this.viewOf(visit).lanes.length > 0);
      stop = hit && this.breakAt(hit, breakpoints.get(hit.site)!);
      if (stop) return stop;
      if (own && own.depth <= deepest) return this.stopAt(own, "step");
    }
    return recording.visits.cutAt && this.warnOfCut();
  }

  private breakAt(visit: Visit, condition: string): ShaderStop | undefined {
    const view = this.viewOf(visit);
    if (view.lanes.length === 0) return undefined;
    if (condition.trim() === "") return this.stopAt(visit, "breakpoint");
    try {
      const outcomes = view.evaluate(condition);
      if (!outcomes.some(Boolean)) return undefined;
      this.followed = new Set(view.lanes.filter((_, i) => outcomes[i]));
      return this.stopAt(visit, "breakpoint");
    } catch (error) {
      return this.stopAt(visit, "exception", `The breakpoint's condition failed: ${(error as Error).message}`);
    }
  }

  private faultIn({ visits }: Stop): ShaderStop | undefined {
    const visit = visits.find(({ faulted }) => faulted.length > 0);
    if (!visit || this.hasShownFault) return undefined;
    const recording = this.recording!;
    const [lane] = visit.faulted;
    [this.hasShownFault, this.followed] = [true, new Set(visit.faulted)];
    return this.stopAt(
      visit,
      "exception",
      `Thread ${nameOf(recording.threads[lane], recording.grid.threads)} ${recording.faultOf(lane)}`,
    );
  }

  private stopAt(visit: Visit, reason: ShaderStop["reason"], text?: string): ShaderStop {
    this.visit = visit;
    const frames = this.stack().map(({ site: { routine, token } }) => {
      const { line, column } = placeOf(token);
      return { name: routine.name, file: { name: token.file.name, text: token.file.text }, line, column };
    });
    return { reason, text, frames };
  }

  private warnOfCut(): undefined {
    return this.warn(
      `a threadgroup runs for longer than the debugger can follow, which is ${formatCount(this.maxSteps)} steps at most`,
    );
  }

  private warn(text: string): undefined {
    console.warn(`Warning: in kernel "${this.planned.source.kernel.name}", ${text}.`);
  }
}

/** Lets the user step through a dispatch that is about to be queued, if it has a breakpoint. */
export function offerToDebugger({ library }: PipelineSource, plan: () => Planned, host: ShaderDebugger): void {
  const hasBreakpoints = (): boolean => filesOf(library.shader).some((file) => host.breakpointsIn(file).length > 0);
  if (library.builtIn || !(host.stepsIn || hasBreakpoints())) return;
  const planned = plan();
  if (planned.grid.threads.includes(0)) return;
  // Here, so that an earlier dispatch's error is the cell's, and a long wait can be interrupted.
  planned.device.driver.wait();
  host.pauseIn(new Cursor(planned, host));
}
