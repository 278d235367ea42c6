// Turns a graph into a plan, by running it on stand-ins that have no memory. A graph of the same shape finds that plan.

import { groupBy } from "../base/group-by.js";
import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { storeAsItLies, viewThrough } from "./channels-last.js";
import type { Check, Explain } from "./checks.js";
import { CONVERT, defineCode, type Code } from "./code.js";
import { checksFrom, recorder } from "./commands.js";
import { computedValue } from "./compute.js";
import { fuseEpilogue, groupEpilogues } from "./epilogue.js";
import { copyOf, evaluate, stored } from "./evaluate.js";
import { findReaders, storeIfWorthwhile, type Readers } from "./fusion.js";
import { GraphKey, isWindow, isZeros } from "./graph-key.js";
import { LiveScalar } from "./live-scalar.js";
import { Plan } from "./plan.js";
import { Placeholder, Recording, unbundled } from "./recording.js";
import { Memo } from "./shaders/memo.js";
import { formatShape, sameShape } from "./shape.js";
import { findSiblings } from "./siblings.js";
import { constant, positions, scoped, Value, type Applied, type Call, type Form, type View } from "./value.js";
import { computePart } from "./windows.js";

interface Planned {
  /** Its outputs are the roots, and then the statuses of the checks. */
  readonly plan: Plan;
  readonly explanations: readonly Explain[];
  /** For each root, the shader that computes it, and the checks that it depends on. */
  readonly roots: readonly { readonly source: string | undefined; readonly checks: readonly number[] }[];
}

const MAX_PLANS = 256;
const plans = new WeakMap<Device, Memo<Planned>>();

const SHIFTED = defineCode(([position, offset]) => `${position} + ${offset}`);
const AT_SHIFTED: Code = {
  ...defineCode(([position, offset, table]) => `${table}[${position} + ${offset}]`),
  onlyMoves: true,
};

/** Makes a stand-in for each node in turn, and so records the commands that compute them. */
class StandIns {
  readonly inputs: Buffer[] = [];
  readonly scalars: LiveScalar[] = [];
  readonly #values: Value[] = [];
  readonly #results = new Map<Call, readonly Value[]>();

  readonly #siblings: ReadonlyMap<Call, readonly Call[]>;

  constructor(
    nodes: readonly Value[],
    private readonly readers: readonly Readers[],
  ) {
    this.#siblings = findSiblings(nodes);
    for (const node of nodes) if (node.form.kind === "stored") this.add(node);
  }

  add(node: Value): Value {
    return (this.#values[node.step] ??= this.#make(node));
  }

  /** The nodes to add. Of a run whose primitive takes on its epilogue, that is only the last. */
  *fusing(runs: readonly (readonly Value[])[]): Generator<Value> {
    for (const run of runs) {
      const fused = run.length > 1 && !this.#runsTogether((run[0].form as Applied).call) && fuseEpilogue(run, this.#of);
      if (fused) this.#values[run.at(-1)!.step] = fused;
      yield* fused ? run.slice(-1) : run;
    }
  }

  readonly #of = (node: Value): Value => this.#values[node.step];

  #live(): LiveScalar {
    const scalar = new LiveScalar(1);
    this.scalars.push(scalar);
    return scalar;
  }

  #make(node: Value): Value {
    const { device, dtype, shape, form } = node;
    const withForm = (own: Form): Value => new Value(device, dtype, shape, own);
    switch (form.kind) {
      case "stored":
        this.inputs.push(new Placeholder(device, node.byteLength));
        return withForm({ kind: "stored", buffer: this.inputs.at(-1)! });
      case "constant":
        return isZeros(node, form) ? withForm(form) : constant(device, dtype, shape, this.#live());
      case "view": {
        if (isWindow(node, form)) return this.#window(node, form);
        return form.base ? this.#view(node, form, form.base) : withForm(form);
      }
      case "computed": {
        const [first] = form.operands;
        const converted = form.code === CONVERT && this.#versionsOf(first).find((each) => each.dtype === dtype);
        if (converted) return converted;
        const table = form.table && stored(this.#of(form.table));
        const operands = form.operands.map(this.#of);
        const value = computedValue(form.name, form.code, dtype, shape, operands, form.operandDType, table);
        // What is only read as a half is stored as one.
        const read = dtype === "float32" ? (this.readers[node.step].dtype ?? dtype) : dtype;
        return read === dtype ? value : computedValue("astype", CONVERT, read, shape, [value], read, undefined);
      }
      case "applied":
        return this.#resultsOf(form.call)[form.index];
    }
  }

  /** A node's stand-in, and any copy in another dtype that its primitive made. */
  #versionsOf(node: Value): Value[] {
    const call = node.form.kind === "applied" && node.form.index === 0 ? node.form.call : undefined;
    return [this.#of(node), ...((call && this.#results.get(call)?.slice(call.outlines.length)) ?? [])];
  }

  #view({ device, shape }: Value, view: View, node: Value): Value {
    const base = this.#of(node);
    const isInlined = base.form.kind === "computed" && !base.isShared && !this.readers[node.step].needsMemory;
    const part = isInlined && computePart(base, { ...view, shape });
    if (part) return part;
    if (base.form.kind === "computed") storeAsItLies(base);
    const form = viewThrough(base, shape, view) ?? { ...view, base: stored(base) };
    return new Value(device, base.dtype, shape, form, base.checks);
  }

  /** A primitive that `narrows` stores its first output as its readers want it. */
  #outlinesOf({ operation, outlines, outputs: [first] }: Call): Call["outlines"] {
    const readers = this.readers[first.step] as Readers | undefined;
    if (!operation.narrows || first.dtype !== "float32" || readers?.node !== first) return outlines;
    const { dtype = first.dtype, half } = readers;
    return outlines.with(0, { dtype, shape: first.shape, alsoAs: dtype === first.dtype ? half : undefined });
  }

  #window({ device, dtype, shape }: Value, { base, strides }: View): Value {
    const from = positions(device, shape, strides);
    const operands = [from, constant(device, from.dtype, [], this.#live())];
    return computedValue(
      "slice",
      base ? AT_SHIFTED : SHIFTED,
      dtype,
      shape,
      operands,
      from.dtype,
      base && this.#of(base),
    );
  }

  /** Whether the call is done along with its siblings, now or already. */
  #runsTogether(call: Call): boolean {
    const [{ operation }, calls] = [call, this.#siblings.get(call)];
    if (calls?.[0] === call && !this.#results.has(call)) {
      recorder.current!.operation = operation.name;
      const results = operation.together!(
        calls.map(({ inputs, params }) => ({ inputs: inputs.map(this.#of), params })),
      );
      recorder.current!.operation = undefined;
      results?.forEach((result, at) => this.#results.set(calls[at], [result]));
    }
    return this.#results.has(call);
  }

  #resultsOf(call: Call): readonly Value[] {
    if (call.outlines.length > 1 && this.#results.has(call)) return this.#results.get(call)!;
    const [{ operation, inputs, params }, outlines] = [call, this.#outlinesOf(call)];
    const results = this.#runsTogether(call)
      ? this.#results.get(call)!
      : operation.implement(inputs.map(this.#of), params, outlines);
    this.#results.set(call, results);
    outlines.forEach(({ dtype, shape }, at) => {
      if (results[at]?.dtype === dtype && sameShape(results[at].shape, shape)) return;
      throw new Error(`${operation.name}: output ${at} is not the ${dtype} ${formatShape(shape)} of its shape rule.`);
    });
    return results;
  }
}

/** Moves each stored part of a primitive's output up to that output, which a later update then need not leave intact. */
function withPartsFirst(runs: readonly Value[][]): Value[][] {
  const wholeOf = ([{ form, isKept, size }]: readonly Value[]): Value | undefined =>
    isKept && form.kind === "view" && form.base?.form.kind === "applied" && size < form.base.size
      ? form.base
      : undefined;
  const parts = groupBy(runs, wholeOf);
  return (parts.get(undefined) ?? []).flatMap((run) => [run, ...(parts.get(run.at(-1)) ?? [])]);
}

function makePlan({ nodes }: GraphKey, roots: readonly Value[], moving: number): Planned {
  const isRoot = new Set(roots);
  const readers = findReaders(nodes, isRoot);
  const [recording, standIns] = [new Recording(), new StandIns(nodes, readers)];
  const results = new Map<Value, { buffer: Buffer; source: string | undefined; checks: readonly Check[] }>();
  const taken = new Set<Buffer>();
  const work = (): void => {
    for (const node of standIns.fusing(withPartsFirst(groupEpilogues(nodes, isRoot)))) {
      const value = standIns.add(node);
      if (node.form.kind === "stored") taken.add(evaluate(value));
      else if (isRoot.has(node) || (node.isKept && node.form.kind === "view")) evaluate(value);
      else if (node.isKept) storeAsItLies(value);
      else storeIfWorthwhile(value, readers[node.step]);
      if (!isRoot.has(node)) continue;
      // Each root gets a buffer of its own.
      const buffer = evaluate(value);
      const own = taken.has(buffer) || !(buffer instanceof Placeholder) ? copyOf(value) : stored(value);
      taken.add(evaluate(own));
      results.set(node, { buffer: evaluate(own), source: own.source, checks: unbundled(value.checks) });
    }
  };
  recorder.during(recording, () => scoped(work));
  const found = roots.map((root) => results.get(root)!);
  const checks = [...new Set(found.flatMap((result) => result.checks))];
  const places = new Map(checks.map((check, at) => [check, at]));
  const plan = new Plan(roots[0].device, recording.commands, {
    inputs: standIns.inputs,
    outputs: [...found.map(({ buffer }) => buffer), ...checks.map(({ status }) => status)],
    scalars: standIns.scalars,
    isOwn: (buffer) => buffer instanceof Placeholder,
    moving: moving < 0 ? undefined : new Set([standIns.inputs[moving]]),
  });
  return {
    plan,
    explanations: checks.map(({ explain }) => explain),
    roots: found.map(({ source, checks: own }) => ({ source, checks: own.map((check) => places.get(check)!) })),
  };
}

export interface Found {
  readonly key: GraphKey;
  readonly plan: Plan;
  readonly hasChecks: boolean;
  /** Stores the roots. */
  run(): void;
}

/** With a `moving` input, the plan is to be run many times on others in its place, so it asks for a device's own graph. */
export function planFor(recorded: readonly Value[], roots: readonly Value[], moving?: Buffer): Found {
  const [{ device }] = roots;
  let memo = plans.get(device);
  if (!memo) plans.set(device, (memo = new Memo(MAX_PLANS)));
  const key = new GraphKey(memo, recorded, roots);
  const slot = moving ? key.buffers.indexOf(moving) : -1;
  memo.add(slot);
  let found = memo.find();
  if (!found) memo.keep((found = makePlan(key, roots, slot)));
  const { plan, explanations, roots: results } = found;
  function run(): void {
    const buffers = plan.run(key.buffers, key.scalars);
    const checks = explanations.map((explain, at) => checksFrom(buffers[roots.length + at], explain));
    roots.forEach((root, at) => {
      const { source, checks: own } = results[at];
      if (own.length > 0) root.checks = [...root.checks, ...own.flatMap((index) => checks[index])];
      root.source = source;
      root.settle(buffers[at]);
    });
  }
  return { key, plan, hasChecks: explanations.length > 0, run };
}
