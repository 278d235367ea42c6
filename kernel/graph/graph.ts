// While a graph is open, operations only record themselves. When it closes, the values that were asked for are computed
// by a plan, and nothing else is kept. Any other value stays as it is, and is computed if it is ever needed.

import { inheritChecks } from "./checks.js";
import { stored, storeInto, wholeBase } from "./evaluate.js";
import { computeSurvivors, watchHolders, type Holder } from "./leftovers.js";
import { planFor } from "./planner.js";
import { autocastDType } from "./precision.js";
import { stepListener } from "./steps.js";
import { tapes } from "./tape.js";
import { inputsOf, openGraph, scoped, type Graph, type Value } from "./value.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

const unheard = <Result>(work: () => Result): (() => Result) =>
  stepListener.current ? () => stepListener.during(undefined, work) : work;

/** Runs `work` as implementations run: at once, unseen by the tape, and in the dtypes that it is given. */
export function unrecorded<Result>(work: () => Result): Result {
  return openGraph.during(undefined, () => tapes.during([], () => autocastDType.during(undefined, unheard(work))));
}

const directly = <Result>(work: () => Result): Result => unrecorded(() => scoped(work));

/** The second kind is left by an interrupt. */
const isUnfinished = ({ graph, isKept, form }: Value): boolean =>
  graph !== undefined || (isKept && form.kind !== "stored");

/** The recorded values that `root` depends on, each after its inputs. A graph may be deeper than the stack. */
function recordedBeneath(root: Value): Value[] {
  const [order, seen] = [[] as Value[], new Set<Value>()];
  const stack = [{ value: root, isReady: false }];
  for (let top; (top = stack.pop());) {
    const { value, isReady } = top;
    if (isReady) order.push(value);
    else if (isUnfinished(value) && !seen.has(value)) {
      seen.add(value);
      stack.push({ value, isReady: true });
      for (const input of inputsOf(value.form)) stack.push({ value: input, isReady: false });
    }
  }
  return order;
}

function takeOnChecks(value: Value): void {
  value.checks = inheritChecks([value, ...inputsOf(value.form)]);
}

/** Stores `roots`, which are distinct and on one device. `recorded` is the graph's values in the order of their making. */
type Executor = (recorded: readonly Value[], roots: readonly Value[]) => void;

const runByPlan: Executor = (recorded, roots) => planFor(recorded, roots).run();

class RecordedGraph implements Graph {
  /** In the order of their making. */
  values: Value[] = [];
  holders: Holder[] = [];
  roots: Value[] = [];
  hasResolved = false;
  /** Those of the first `#seen` values that were not yet computed, so that a read at each step does not go over them all. */
  #waiting: Value[] = [];
  #seen = 0;

  request(value: Value): void {
    this.roots.push(value.retain());
  }

  resolve(root: Value): void {
    this.hasResolved = true;
    directly(() => {
      for (const value of recordedBeneath(root)) {
        const { form } = value;
        takeOnChecks(value);
        if (form.kind === "applied") {
          const { operation, inputs, params, outlines, outputs } = form.call;
          const isWanted = (output: Value): boolean => output.form.kind === "applied" && output.references > 0;
          storeInto(
            outputs.map((output) => (isWanted(output) ? output : undefined)),
            () => operation.implement(inputs, params, outlines),
          );
        }
        if (form.kind === "view" && form.base) stored(form.base);
        value.graph = undefined;
        if (value.isKept) stored(value);
      }
    });
    if (root.checks.length === 0) return;
    const waiting = this.#waiting.concat(this.values.slice(this.#seen)).filter((value) => value.graph);
    [this.#waiting, this.#seen] = [waiting, this.values.length];
    for (const value of waiting) takeOnChecks(value);
  }

  run(execute: Executor): void {
    const wanted = new Set<Value>();
    for (const root of this.roots) {
      const value = wholeBase(root) ?? root;
      if (value.form.kind !== "stored") wanted.add(value);
    }
    for (const device of new Set(Array.from(wanted, (value) => value.device))) {
      const own = [...wanted].filter((value) => value.device === device);
      directly(() => execute(this.values, own));
    }
    for (const root of this.roots) {
      takeOnChecks(root);
      root.graph = undefined;
    }
  }

  close(): void {
    const { roots, holders } = this;
    [this.values, this.holders, this.roots] = [[], [], []];
    this.#waiting = [];
    for (const root of roots) root.release();
    watchHolders(holders);
  }
}

/** Runs `work` with a graph open, and then computes what it has passed to `request`. Within another, it joins that one. */
export function planned<Result>(work: () => Result, execute: Executor = runByPlan): Result {
  if (openGraph.current) return work();
  computeSurvivors();
  const graph = new RecordedGraph();
  try {
    const result = openGraph.during(graph, work);
    graph.run(execute);
    return result;
  } finally {
    graph.close();
  }
}

/** Runs `work` with a graph open, and computes nothing that it does not read. */
export function sketched<Result>(work: () => Result): Result {
  const graph = new RecordedGraph();
  try {
    return openGraph.during(graph, work);
  } finally {
    graph.holders = [];
    graph.close();
  }
}

keepHiddenClass(new RecordedGraph());
