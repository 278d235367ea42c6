// What `kernel.debug` gives.
import { inspect } from "node:util";
import { checkInteger, checkOptions, quote } from "../../base/validate.js";
import type { Size } from "../backend.js";
import type { Extent } from "../grid.js";
import type { Planned } from "../inspection/observed.js";
import { DebugStep } from "./debug-step.js";
import { groupCounts, groupOf, nameOf, numberOf } from "./groups.js";
import { placeOf } from "./places.js";
import { type NotANumber, Recording, mostSteps, recordLogs, usualSteps } from "./recording.js";
import type { Visit } from "./visits.js";

export interface DebugOptions {
  /** Which one to record: its number, row-major in the grid, or its position. The first by default. */
  readonly threadgroup?: Extent;
  /** A thread's number or position in the grid. Its threadgroup is recorded, and its values are written out. */
  readonly thread?: Extent;
  /** The run is cut after this many. By default 8,192 for 256 threads, and more for fewer. */
  readonly maxSteps?: number;
}

export interface DebugEvent {
  /** An index into the run's `steps`. */
  readonly step: number;
  /** In the shader's source, from 1. */
  readonly line: number;
  /** Its number, row-major in the grid. */
  readonly thread: number;
}

/** Every statement that one threadgroup ran. */
export class DebugRun {
  /** The number of the threadgroup that was recorded, row-major in the grid. */
  readonly threadgroup: number;
  /** The numbers of its threads, row-major in the grid. */
  readonly threads: readonly number[];
  /** In order. A statement comes after those of the helpers that it calls. */
  readonly steps: readonly DebugStep[];
  /** The threads had more steps to run. */
  readonly truncated: boolean;
  /** The first value to be a NaN, by its name, such as `y`, `out[i]` or `color.x`. */
  readonly firstNaN:
    | (DebugEvent & {
        /** The value's name, such as `y`, `out[i]` or `color.x`. */
        readonly name: string;
      })
    | undefined;
  /** The first access out of bounds, or other fault. A thread ends there, and the others go on. */
  readonly fault:
    | (DebugEvent & {
        /** The fault, in words. */
        readonly message: string;
      })
    | undefined;
  readonly #parts: { recording: Recording; nan: NotANumber | undefined; chosenLane: number | undefined };

  /** @internal */
  constructor(
    /** The kernel's name. */
    readonly kernel: string,
    recording: Recording,
    chosenThread: number | undefined,
  ) {
    const { threads, visits, grid } = recording;
    [this.threadgroup, this.threads, this.truncated] = [recording.group, threads, visits.cutAt !== undefined];
    const stepped = visits.ended.filter(({ site }) => site.kind !== "entry");
    const lists = new Map<readonly number[], readonly number[]>();
    this.steps = stepped.map((visit) => {
      const { lanes } = visit;
      if (!lists.has(lanes)) lists.set(lanes, Object.freeze(lanes.map((lane) => threads[lane])));
      return new DebugStep(recording, visit, lists.get(lanes)!);
    });
    // An argument's value belongs to the first step of its function.
    const eventAt = (visit: Visit, lane: number): DebugEvent => ({
      step: visits.ended.slice(0, visits.ended.indexOf(visit)).filter(({ site }) => site.kind !== "entry").length,
      line: placeOf(visit.site.token).line,
      thread: threads[lane],
    });
    const nan = recording.firstNaN();
    this.firstNaN = nan && { ...eventAt(nan.visit, nan.lane), name: nan.probe.name + nan.path };
    const faulty = visits.ended.find(({ faulted }) => faulted.length > 0);
    const lane = faulty?.faulted[0] ?? 0;
    const message = `thread ${nameOf(threads[lane], grid.threads)} ${recording.faultOf(lane)}`;
    this.fault = faulty && { ...eventAt(faulty, lane), message };
    this.#parts = {
      recording,
      nan,
      chosenLane: chosenThread === undefined ? undefined : threads.indexOf(chosenThread),
    };
  }

  [inspect.custom](): string {
    const { kernel, threadgroup, threads, steps, truncated, firstNaN, fault } = this;
    const counts = `threadgroup ${threadgroup}, ${threads.length} threads, ${steps.length} steps`;
    const nan = firstNaN && `the first NaN is ${firstNaN.name}, on line ${firstNaN.line}, in thread ${firstNaN.thread}`;
    const remarks = [truncated && "cut short", fault && `on line ${fault.line}, ${fault.message}`, nan].filter(Boolean);
    return `DebugRun(${[`${kernel}: ${counts}`, ...remarks].join("; ")})`;
  }

  /** @internal What is drawn. */
  static partsOf(run: DebugRun): { recording: Recording; nan: NotANumber | undefined; chosenLane: number | undefined } {
    return run.#parts;
  }
}

/** A number, or a position within an extent. */
function numberIn(extent: Size, name: string, value: Extent): number {
  if (!Array.isArray(value)) return checkInteger("debug", name, value, 0, extent[0] * extent[1] * extent[2] - 1);
  if (value.length < 1 || value.length > 3)
    throw new RangeError(`debug: ${name} takes one to three numbers, not ${quote(value)}.`);
  const [x, y = 0, z = 0] = value.map((at, axis) => checkInteger("debug", `${name}[${axis}]`, at, 0, extent[axis] - 1));
  return numberOf([x, y, z], extent);
}

export function debug(planned: Planned, options: DebugOptions): DebugRun {
  checkOptions("debug", options, ["threadgroup", "thread", "maxSteps"]);
  const { grid, source } = planned;
  if (grid.threads.includes(0)) throw new RangeError("debug: the grid has no threads.");
  const thread = options.thread === undefined ? undefined : numberIn(grid.threads, "thread", options.thread);
  const own = groupOf(thread ?? 0, grid);
  const group =
    options.threadgroup === undefined ? own : numberIn(groupCounts(grid), "threadgroup", options.threadgroup);
  if (thread !== undefined && group !== own)
    throw new RangeError(
      `debug: thread ${quote(options.thread)} is in threadgroup ${own}, not ${group}. Give only one of the two.`,
    );
  const maxSteps = checkInteger("debug", "maxSteps", options.maxSteps ?? usualSteps(grid), 1, mostSteps(grid));
  return new DebugRun(
    source.kernel.name,
    new Recording(planned, recordLogs(planned, group, maxSteps)!, maxSteps),
    thread,
  );
}
