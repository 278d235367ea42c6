// Merges the ops of a model's traces into one function. A length that differs among them becomes flexible, and a number
// that differs is computed from such lengths. Work that is asked for twice is done once.

import { download } from "../../graph/evaluate.js";
import { sameShape, sizeOf, type Shape } from "../../graph/shape.js";
import { scoped, Value } from "../../graph/value.js";
import { traitsOf } from "../format/program.js";
import { OTHER_STEPS } from "./align.js";
import type { Op, Var } from "./builder.js";
import { bytesOf, type Weight } from "./constants.js";
import { formulaFor, isSteady, type Formula, type Series } from "./lengths.js";
import type { Lowered } from "./lower.js";
import { Inexpressible, type Problems } from "./problems.js";

export interface Node {
  readonly id: number;
  readonly dtype: Var["dtype"];
  /** A flexible length is −1. */
  readonly shape: Shape;
  readonly constant?: Var["constant"];
}

export interface Instruction {
  readonly type: string;
  readonly inputs: Readonly<Record<string, readonly Node[]>>;
  readonly outputs: readonly Node[];
}

export interface Main {
  readonly inputs: ReadonlyMap<string, Node>;
  readonly states: ReadonlyMap<string, Node>;
  readonly outputs: ReadonlyMap<string, Node>;
  /** Constants are not among them. */
  readonly instructions: readonly Instruction[];
}

/** The parameters that need not be constants. */
const MAY_VARY = /^(x|y|a|b|shape|reps|value|begin|end|start|update|data)$/;
/** Constants up to this size are shared if their elements are the same. */
const MOST_COMPARED = 256;

class Merger {
  readonly instructions: Instruction[] = [];
  readonly #nodes = new Map<Var, Node>();
  readonly #made = new Map<string, readonly Node[]>();
  readonly #reshaped = new Map<Var, readonly Var[]>();
  readonly #sources = new Map<Value, number>();
  /** Each flexible length so far, with the first tensor that has it. */
  readonly #lengths = new Map<string, { series: Series; node: Node; axis: number }>();
  #count = 0;

  /** Takes one variable from each trace, as all of its methods do. */
  declare(vars: readonly Var[]): Node {
    return this.#bind(vars, this.#node(vars[0].dtype, shapeOf(vars)));
  }

  add(ops: readonly Op[]): void {
    const [given, results] = [ops.map(({ inputs }) => inputs.x?.[0]), ops.map(({ outputs }) => outputs[0])];
    if (ops[0].type === "tile" && haveSameShapes(given, results)) this.#bind(results, this.nodeOf(given, "tile", "x"));
    else if (ops[0].type === "reshape") this.#addReshape(ops, given, results);
    else this.#addAsItIs(ops);
  }

  /** Several in a row become one, and one that changes nothing is left out. */
  #addReshape(ops: readonly Op[], given: readonly Var[], results: readonly Var[]): void {
    const sources = this.#reshaped.get(given[0]) ?? given;
    this.#reshaped.set(results[0], sources);
    if (haveSameShapes(sources, results)) this.#bind(results, this.nodeOf(sources, "reshape", "x"));
    else this.#addAsItIs(ops.map((op, at) => ({ ...op, inputs: { ...op.inputs, x: [sources[at]] } })));
  }

  #addAsItIs(ops: readonly Op[]): void {
    const [{ type, inputs, outputs }] = ops;
    const merged = Object.entries(inputs).map(([name, list]) => [
      name,
      list.map((_, at) =>
        this.nodeOf(
          ops.map((op) => op.inputs[name][at]),
          type,
          name,
        ),
      ),
    ]);
    const results = outputs.map((_, at) => ops.map((op) => op.outputs[at]));
    const outlines = results.map((vars) => ({ dtype: vars[0].dtype, shape: shapeOf(vars) }));
    this.#emit(type, Object.fromEntries(merged), outlines).forEach((node, at) => this.#bind(results[at], node));
  }

  nodeOf(vars: readonly Var[], type: string, parameter: string): Node {
    const [{ dtype, shape, constant }] = vars;
    if (!constant) return this.#nodes.get(vars[0])!;
    const refusal = (): Error =>
      new Inexpressible(`${type} whose ${parameter} follows a flexible length. Give a fixed shape`);
    if (shapeOf(vars).includes(-1)) throw refusal();
    if ("make" in constant) return this.#constant(dtype, shape, constant, this.#keyOf(constant, shape));
    const lists = vars.map((each) => each.constant as number[]);
    const varying = [...constant.keys()].filter((at) => lists.some((list) => !Object.is(list[at], constant[at])));
    if (varying.length === 0) return this.#constant(dtype, shape, constant);
    if (type === "reshape" && varying.length === 1) return this.#constant(dtype, shape, constant.with(varying[0], -1));
    if (!MAY_VARY.test(parameter)) throw refusal();
    const known = [...this.#lengths.values()].map(({ series }) => series);
    const items = lists[0].map((_, at) => {
      const formula = formulaFor(
        lists.map((list) => list[at]),
        known,
      );
      if (formula !== undefined) return this.#compute(formula);
      throw new Inexpressible(
        `a number for ${type} that is no sum, product or quotient of flexible lengths. Compute it with tensor operations`,
      );
    });
    if (shape.length === 0)
      return dtype === "int32"
        ? items[0]
        : this.#op("cast", { x: items[0], dtype: this.#constant("string", [], [traitsOf(dtype).text]) }, dtype, []);
    const [axis, interleave] = [this.#int(0), this.#false];
    return this.#emit("concat", { values: items, axis: [axis], interleave: [interleave] }, [{ dtype, shape }])[0];
  }

  #compute(formula: Formula): Node {
    if (typeof formula === "number") return this.#int(formula);
    if ("op" in formula)
      return this.#op(formula.op, { x: this.#compute(formula.x), y: this.#compute(formula.y) }, "int32", []);
    const { node, axis } = [...this.#lengths.values()][formula.known];
    const x = this.#op("shape", { x: node }, "int32", [node.shape.length]);
    const settings = { axis: this.#int(0), batch_dims: this.#int(0), validate_indices: this.#false };
    return this.#op("gather", { x, indices: this.#int(axis), ...settings }, "int32", []);
  }

  #keyOf({ source, role, make }: Weight, shape: Shape): string {
    if (sizeOf(shape) <= MOST_COMPARED) {
      const elements = scoped(() => {
        const value = make();
        return value instanceof Value && `${value.dtype} ${bytesOf(download(value)).toString("base64")}`;
      });
      if (elements) return elements;
    }
    if (!this.#sources.has(source)) this.#sources.set(source, this.#sources.size);
    return `weight ${this.#sources.get(source)} ${role}`;
  }

  #bind(vars: readonly Var[], node: Node): Node {
    this.#nodes.set(vars[0], node);
    node.shape.forEach((length, axis) => {
      const series = vars.map(({ shape }) => shape[axis]);
      if (length < 0 && !this.#lengths.has(series.join())) this.#lengths.set(series.join(), { series, node, axis });
    });
    return node;
  }

  #node(dtype: Node["dtype"], shape: Shape, constant?: Node["constant"]): Node {
    return { id: this.#count++, dtype, shape, constant };
  }

  #int(number: number): Node {
    return this.#constant("int32", [], [number]);
  }

  get #false(): Node {
    return this.#constant("bool", [], [0]);
  }

  #constant(dtype: Node["dtype"], shape: Shape, constant: Node["constant"], elements: string = String(constant)): Node {
    const key = `const ${dtype} ${shape} ${elements}`;
    if (!this.#made.has(key)) this.#made.set(key, [this.#node(dtype, shape, constant)]);
    return this.#made.get(key)![0];
  }

  #op(type: string, inputs: Record<string, Node>, dtype: Node["dtype"], shape: Shape): Node {
    const lists = Object.entries(inputs).map(([name, node]) => [name, [node]]);
    return this.#emit(type, Object.fromEntries(lists), [{ dtype, shape }])[0];
  }

  #emit(type: string, inputs: Instruction["inputs"], outlines: readonly Omit<Node, "id">[]): readonly Node[] {
    const key = `${type} ${Object.entries(inputs).map(([name, nodes]) => `${name} ${nodes.map(({ id }) => id)}`)}`;
    const earlier = type.endsWith("_state") ? undefined : this.#made.get(key);
    if (earlier) return earlier;
    const outputs = outlines.map(({ dtype, shape }) => this.#node(dtype, shape));
    this.instructions.push({ type, inputs, outputs });
    this.#made.set(key, outputs);
    return outputs;
  }
}

const haveSameShapes = (a: readonly Var[], b: readonly Var[]): boolean =>
  a.every(({ shape }, at) => sameShape(shape, b[at].shape));

function shapeOf(vars: readonly Var[]): Shape {
  return vars[0].shape.map((length, axis) => (isSteady(vars.map(({ shape }) => shape[axis])) ? length : -1));
}

/** All of an op but its numbers. */
const outlineOf = (op: Op | undefined): string =>
  `${op?.type} ${Object.entries(op?.inputs ?? {}).map(([name, vars]) => `${name} ${vars.map(({ dtype, shape, constant }) => [dtype, shape.length, !constant])}`)}`;

function withoutUnused(instructions: readonly Instruction[], outputs: Iterable<Node>): Instruction[] {
  const used = new Set(outputs);
  const kept = instructions.toReversed().filter(({ inputs, outputs: own }) => {
    if (own.length > 0 && !own.some((node) => used.has(node))) return false;
    for (const node of Object.values(inputs).flat()) used.add(node);
    return true;
  });
  return kept.reverse();
}

export function generalize(traces: readonly Lowered[], problems: Problems): Main {
  const merger = new Merger();
  const merged = (
    pick: (trace: Lowered) => ReadonlyMap<string, Var>,
    merge: (vars: Var[]) => Node,
  ): Map<string, Node> =>
    new Map([...pick(traces[0]).keys()].map((name) => [name, merge(traces.map((trace) => pick(trace).get(name)!))]));
  const inputs = merged(
    (trace) => trace.inputs,
    (vars) => merger.declare(vars),
  );
  const states = merged(
    ({ builder }) => builder.states,
    (vars) => merger.declare(vars),
  );
  const count = Math.max(...traces.map(({ builder }) => builder.ops.length));
  for (let at = 0; at < count; at++) {
    const ops = traces.map(({ builder }) => builder.ops[at]);
    if (!isSteady(ops.map(outlineOf))) {
      problems.add(OTHER_STEPS, ops[0]?.site);
      break;
    }
    if (problems.attempt(ops[0].site, () => (merger.add(ops), true))) continue;
    ops[0].outputs.forEach((_, index) => merger.declare(ops.map((op) => op.outputs[index])));
  }
  problems.check();
  const outputs = merged(
    (trace) => trace.outputs,
    (vars) => merger.nodeOf(vars, "an output", "x"),
  );
  return { inputs, states, outputs, instructions: withoutUnused(merger.instructions, outputs.values()) };
}
