import { inspect } from "node:util";
import type { Arguments } from "../device/arguments.js";
import { choices } from "../base/describe.js";
import type { DebugOptions, DebugRun } from "../device/debug/debug-run.js";
import type { CheckResult } from "../device/inspection/check.js";
import type { Trace } from "../device/inspection/trace.js";
import { Kernel } from "../device/kernel.js";
import { possibleSuccessor, whyOutdated } from "../device/shader-cells.js";
import { checkOptions, quote } from "../base/validate.js";
import { tensor, type Tensor } from "../tensor/index.js";
import { answerFor } from "./answers.js";
import { judgeAccesses } from "./budget.js";
import { METAL_TYPES, type PuzzleArray, type PuzzleDefinition, TYPED_ARRAYS } from "./definition.js";
import { describeJunk, describeMistake, type Mistake, withHistory } from "./mistake.js";
import { DEFAULT_RELATIVE, LOOSEST_ABSOLUTE, absoluteTolerances } from "./tolerance.js";

export interface Verdict {
  /** What was judged. */
  readonly name: "checker" | "answers" | "budget" | "coalescing";
  /** Whether it passed. */
  readonly ok: boolean;
  /** Plain text, with `code` in backticks. */
  readonly detail: string;
}

type Outcome = Omit<Mistake, "wrong">;

const TRIALS = 5;
// Half of a threadgroup's memory, which leaves the rest for its variables.
const THREADGROUP_ARGUMENT_BYTES = 16384;
const graded = new WeakSet<Kernel>();

/** How an attempt at a puzzle did. */
export class Grade {
  /** Whether every verdict passed. */
  readonly ok: boolean;
  readonly #debug: (options: DebugOptions) => DebugRun;

  /** @internal */
  constructor(
    /** The puzzle's title. */
    readonly title: string,
    /** One for each thing that was judged. */
    readonly verdicts: readonly Verdict[],
    /** What the checker found. */
    readonly check: CheckResult,
    /** Which thread touched which element. */
    readonly trace: Trace,
    /** @internal */
    readonly arrays: readonly PuzzleArray[],
    /** @internal */
    readonly mistake: Mistake | undefined,
    debug: (options: DebugOptions) => DebugRun,
  ) {
    this.ok = verdicts.every(({ ok }) => ok);
    this.#debug = debug;
  }

  /** As `kernel.debug`, on the inputs that the verdicts speak of. */
  debug(options: DebugOptions = {}): DebugRun {
    return this.#debug(options);
  }

  [inspect.custom](): string {
    const lines = this.verdicts.map(({ name, ok, detail }) => `${ok ? "✓" : "✗"} ${name}: ${detail}`);
    const findings = this.check.ok ? [] : ["", inspect(this.check)];
    return [`${this.title}: ${this.ok ? "solved" : "not solved yet"}`, ...lines, ...findings].join("\n");
  }
}

/** One set of random arguments, on the kernel's device. */
class Trial {
  readonly args: Arguments;
  readonly inputs: Record<string, number[]> = {};
  readonly #tensors: Record<string, Tensor> = {};

  constructor(
    private readonly definition: PuzzleDefinition,
    private readonly arrays: readonly PuzzleArray[],
    private readonly kernel: Kernel,
    inputs: Readonly<Record<string, readonly number[]>> = {},
  ) {
    for (const { name, shape, dtype, isOutput, make } of arrays) {
      const values = Object.hasOwn(inputs, name) ? TYPED_ARRAYS[dtype].from(inputs[name]) : make();
      if (!isOutput) this.inputs[name] = Array.from(values);
      this.#tensors[name] = tensor(values, { shape, device: kernel.device });
    }
    // A kernel need not declare what it does not use.
    const offered: Arguments = { ...this.#tensors, ...definition.constants };
    const scratch = kernel.parameters.filter(({ kind }) => kind === "threadgroup").length;
    const entries = kernel.parameters.map(({ name, kind }) => {
      if (kind === "threadgroup") return [name, { bytes: 16 * Math.floor(THREADGROUP_ARGUMENT_BYTES / 16 / scratch) }];
      if (Object.hasOwn(offered, name)) return [name, offered[name]];
      throw new TypeError(
        `${definition.title}: the puzzle has no argument "${name}". ${choices(name, Object.keys(offered))}`,
      );
    });
    this.args = Object.fromEntries(entries);
  }

  run(): Outcome[] {
    const { title, grid, constants, outputs } = this.definition;
    const answers = this.definition.solve(structuredClone({ ...this.inputs, ...(constants as object) }));
    this.kernel.dispatch(this.args, grid);
    const outcomes = this.arrays
      .filter(({ isOutput }) => isOutput)
      .map((array) => {
        const [expected, actual] = [answerFor(title, answers, array), this.#tensors[array.name].data() as Float32Array];
        return { array, inputs: this.inputs, expected, actual: actual.slice() };
      });
    checkOptions(`${title}: solve gave too much`, answers, Object.keys(outputs), "output");
    return outcomes;
  }

  [Symbol.dispose](): void {
    for (const each of Object.values(this.#tensors)) each.dispose();
  }
}

function mistakeIn(outcome: Outcome, absoluteAt: (index: number) => number, relative: number): Mistake | undefined {
  const { array, expected, actual } = outcome;
  const slack = (i: number): number =>
    array.dtype === "float32" ? absoluteAt(i) + relative * Math.abs(expected[i]) : 0;
  const wrong = Array.from(actual, (_, i) => i).filter((i) => !(Math.abs(actual[i] - expected[i]) <= slack(i)));
  return wrong.length > 0 ? { ...outcome, wrong } : undefined;
}

function findMistake({ tolerance = {} }: PuzzleDefinition, first: Trial, another: () => Trial): Mistake | undefined {
  const { absolute, relative = DEFAULT_RELATIVE } = tolerance;
  const outcomes: Outcome[] = [];
  for (let trial = 0; trial < TRIALS; trial++) {
    using next = trial > 0 ? another() : undefined;
    for (const outcome of (next ?? first).run()) {
      const mistake = mistakeIn(outcome, () => absolute ?? LOOSEST_ABSOLUTE, relative);
      if (mistake) return mistake;
      outcomes.push(outcome);
    }
  }
  // Only all the trials together show how large each answer tends to be.
  for (const array of new Set(absolute === undefined ? outcomes.map((outcome) => outcome.array) : [])) {
    const trials = outcomes.filter((outcome) => outcome.array === array);
    const tolerances = absoluteTolerances(
      trials.map(({ expected }) => expected),
      Object.values(trials[0].inputs),
    );
    const mistake = trials.map((outcome) => mistakeIn(outcome, (i) => tolerances[i], relative)).find(Boolean);
    if (mistake) return mistake;
  }
  return undefined;
}

export function grade(definition: PuzzleDefinition, arrays: readonly PuzzleArray[], kernel: Kernel): Grade {
  const { title, grid, budget = {} } = definition;
  if (!(kernel instanceof Kernel))
    throw new TypeError(`${title}: grade takes a kernel, as a %%metal cell declares, not ${quote(kernel)}.`);
  const outdated = whyOutdated(kernel);
  if (outdated) throw new Error(`${title}: not graded, because ${outdated}. Mend the cell, and run it again.`);
  graded.add(kernel);
  for (const { name, dtype } of arrays) {
    // A dispatch would advise converting the tensor, which a learner cannot do.
    if ((kernel.dtypeOf(name) ?? dtype) !== dtype)
      throw new TypeError(
        `${title}: the elements of "${name}" are of type ${METAL_TYPES[dtype]}. Declare it so in ${kernel.name}.`,
      );
  }
  using first = new Trial(definition, arrays, kernel);
  const [check, trace] = [kernel.check(first.args, grid), kernel.trace(first.args, grid)];
  const debugOn = (inputs: Mistake["inputs"]) => (options: DebugOptions) => {
    using trial = new Trial(definition, arrays, kernel, inputs);
    return kernel.debug(trial.args, grid, options);
  };
  if (!check.ok) {
    // Not run: a divergent barrier can hang a GPU, and a race can be right by luck.
    const kinds = [...new Set(check.findings.map(({ kind }) => kind))];
    const junk = kinds.includes("out-of-bounds") ? describeJunk(arrays, trace) : "";
    const verdict = { name: "checker", ok: false, detail: `Found: ${kinds.join(", ")}.${junk}` } as const;
    return new Grade(
      title,
      [verdict, ...judgeAccesses(trace, budget)],
      check,
      trace,
      arrays,
      undefined,
      debugOn(first.inputs),
    );
  }
  const found = findMistake(definition, first, () => new Trial(definition, arrays, kernel));
  const mistake = found?.inputs === first.inputs ? withHistory(found, trace) : found;
  const successor = possibleSuccessor(kernel);
  const doubt =
    successor && !graded.has(successor.kernel)
      ? ` This is "${kernel.name}", not the newer "${successor.name}" of ${successor.cell}.`
      : "";
  const verdicts: Verdict[] = [
    {
      name: "answers",
      ok: !mistake,
      detail:
        (mistake
          ? describeMistake(mistake, trace) + describeJunk(arrays, trace)
          : `Right on ${TRIALS} random inputs.`) + doubt,
    },
    { name: "checker", ok: true, detail: "No problems found." },
    ...judgeAccesses(trace, budget),
  ];
  return new Grade(title, verdicts, check, trace, arrays, mistake, debugOn((mistake ?? first).inputs));
}
