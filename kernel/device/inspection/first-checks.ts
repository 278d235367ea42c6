// In a notebook, checks each of a user's kernels at its first small dispatch. Nobody asked for it, so it throws nothing,
// and does its slow work in other processes.
import { setTimeout } from "node:timers";
import { type CheckOutlet, checkOutlet } from "../../base/check-outlet.js";
import type { Backend, Grid, PipelineSource } from "../backend.js";
import type { BufferOffset } from "../buffer-offset.js";
import { type CheckResult, checkResult } from "./check.js";
import type { Steps } from "./observations.js";
import { type Planned, type Subject, observation } from "./observed.js";
import { Snapshot, bytesIn } from "./snapshot.js";

export interface FirstCheck {
  readonly result: CheckResult;
  /** The dispatch was too long to be watched to its end. */
  readonly isPartial: boolean;
}

interface Dispatched {
  readonly kernel: object;
  readonly snapshot: Snapshot;
  readonly outlet: CheckOutlet;
}

/** A check, or without a snapshot only the compile that one will need. */
interface Task {
  readonly kernel: object;
  readonly snapshot?: Snapshot;
  readonly steps: Steps<void>;
  stepsLeft: number;
}

const mostThreads = 2 ** 16;
/** Of all snapshots together. */
const mostBytes = 64 << 20;
// Translation is the one part that holds up the cell.
const mostTokens = 50_000;
const mostTasks = 16;
// Each is followed by a pause, so this is ten seconds or more.
const mostSteps = 10_000;
const [waitingPauseMs, idlePauseMs] = [1, 5];

const isSmall = ({ threads }: Grid): boolean => threads[0] * threads[1] * threads[2] <= mostThreads;

class FirstChecks {
  isOn: boolean = process.env.METALBOOK_AUTO_CHECK !== "0";
  /** Gives a CPU that is no device of the user's, so that it shows in no provenance and waits for none of their work. */
  findChecker: (() => Backend) | undefined;
  #checker: Backend | undefined;
  readonly #checked = new WeakSet<object>();
  #dispatched: Dispatched[] = [];
  #tasks: Task[] = [];
  #timer: NodeJS.Timeout | undefined;
  /** Stays set if an interrupt stops a task's generator, which can then be neither resumed nor closed. */
  #isStepping = false;

  isDue(kernel: object, { library }: PipelineSource): boolean {
    if (!this.isOn || library.builtIn || this.#checked.has(kernel)) return false;
    return checkOutlet() !== undefined && library.shader.program.code.tokens.length <= mostTokens;
  }

  /** Starts the checker's compile, so that it runs beside the kernel's own. */
  prepare(kernel: object, source: PipelineSource): void {
    if (!this.isDue(kernel, source) || this.#tasks.length >= mostTasks) return;
    this.#tasks.push({ kernel, steps: this.#compile(source), stepsLeft: mostSteps });
    this.#advance();
  }

  /** Called just before the dispatch of a kernel that is due is queued. */
  note(kernel: object, planned: Planned, counts: BufferOffset | undefined): void {
    const held = [...this.#dispatched, ...this.#tasks].flatMap(({ snapshot }) => snapshot?.byteLength ?? []);
    const bytes = held.reduce((sum, each) => sum + each, bytesIn(planned));
    if (!isSmall(planned.grid) || bytes > mostBytes || held.length >= mostTasks) return this.#drop(kernel);
    const snapshot = new Snapshot(planned);
    this.#dispatched.push({ kernel, snapshot, outlet: checkOutlet()! });
    this.#checked.add(kernel);
    try {
      snapshot.take(planned, counts);
    } catch (error) {
      this.#drop(kernel);
      // A copy that waits for room in the queue may meet the error of an earlier dispatch.
      if (!(error instanceof RangeError)) throw error;
    }
  }

  /** The user has asked for a check, whose findings are not to be shown twice. */
  forgo(kernel: object): void {
    this.#checked.add(kernel);
    this.#drop(kernel);
  }

  /** At the end of a cell, once the devices are idle. What takes longer than this goes on after the cell. */
  finish(patienceMs: number): void {
    const deadline = performance.now() + patienceMs;
    for (; this.#dispatched.length > 0; this.#dispatched.shift()) this.#start(this.#dispatched[0]);
    const pause = new Int32Array(new SharedArrayBuffer(4));
    while (this.#tasks.some(({ snapshot }) => snapshot) && performance.now() < deadline) {
      this.#advance();
      Atomics.wait(pause, 0, 0, waitingPauseMs);
    }
    this.#advance();
  }

  /** After an interrupt, which may have stopped a task in the middle of a step. */
  cancel(): void {
    const unfinished = [...this.#dispatched, ...this.#tasks];
    [this.#dispatched, this.#tasks, this.#timer, this.#isStepping] = [[], [], undefined, false];
    if (unfinished.length > 0) this.#checker?.cancel();
    for (const { kernel, snapshot } of unfinished) {
      snapshot?.release();
      if (snapshot) this.#checked.delete(kernel);
    }
  }

  get #cpu(): Backend {
    return (this.#checker ??= this.findChecker!());
  }

  #start({ kernel, snapshot, outlet }: Dispatched): void {
    try {
      const grid = snapshot.readGrid();
      if (isSmall(grid) && !grid.threads.includes(0)) {
        const steps = this.#check(snapshot.moveTo(this.#cpu, grid), outlet);
        return void this.#tasks.push({ kernel, snapshot, steps, stepsLeft: mostSteps });
      }
      this.#checked.delete(kernel);
    } catch {
      // There is no memory, or no compiler.
    }
    snapshot.release();
  }

  *#compile(source: PipelineSource): Steps<void> {
    yield* this.#cpu.prepareToObserve!(source);
  }

  *#check(subject: Subject, outlet: CheckOutlet): Steps<void> {
    const observed = yield* observation(this.#cpu, subject, 0, true);
    const result = checkResult(subject.source.kernel.name, observed);
    if (!result.ok) outlet({ result, isPartial: observed.isPartial } satisfies FirstCheck);
  }

  /** Goes as far as it can without waiting. Tasks run one at a time. */
  #advance(): void {
    // The timer may come before the kernel has told of the interrupt.
    if (this.#isStepping) this.cancel();
    for (let task; (task = this.#tasks[0]); this.#end(task)) {
      try {
        if (!this.#step(() => task.steps.next()).done && --task.stepsLeft > 0) break;
      } catch {
        // If the fault is the kernel's, its own compile or dispatch reports it.
      }
    }
    if (this.#tasks.length === 0 || this.#timer) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#advance();
    }, idlePauseMs).unref();
  }

  #step<Result>(resume: () => Result): Result {
    this.#isStepping = true;
    try {
      return resume();
    } finally {
      this.#isStepping = false;
    }
  }

  #end(task: Task): void {
    this.#step(() => task.steps.return());
    task.snapshot?.release();
    this.#tasks = this.#tasks.filter((each) => each !== task);
    if (task.snapshot) this.#checker!.trim(0);
  }

  #drop(kernel: object): void {
    if (this.#isStepping) this.cancel();
    for (const task of this.#tasks) if (task.kernel === kernel) this.#end(task);
    for (const each of this.#dispatched) if (each.kernel === kernel) each.snapshot.release();
    this.#dispatched = this.#dispatched.filter((each) => each.kernel !== kernel);
  }
}

export const firstChecks: FirstChecks = new FirstChecks();
