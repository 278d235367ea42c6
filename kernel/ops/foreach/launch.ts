// Horizontal fusion: one launch does the same elementwise work on many tensors. Each has a slot in the launch's
// arguments. A block of threads first picks its slot's arguments, so the work itself is compiled once.

import type { Buffer } from "../../device/buffer.js";
import { defineCode } from "../../graph/code.js";
import { isContiguous, stored } from "../../graph/evaluate.js";
import type { ScalarArgument } from "../../graph/live-scalar.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { COOPERATIVE_GROUP, SERIAL_BATCH, Shader, type Work } from "../../graph/shaders/shader.js";
import { DTYPES } from "../../graph/dtype.js";
import { broadcastStrides, contiguousStrides, type Shape } from "../../graph/shape.js";
import { Trace } from "../../graph/trace.js";
import { Value, type Stored } from "../../graph/value.js";

/** Where in a stored value to start writing. */
export interface Target {
  readonly value: Value;
  readonly offset: number;
}

export interface Job {
  /** Of one shape, and computed from single numbers and from values that `inOrder` has given. */
  readonly results: readonly Value[];
  readonly targets: readonly Target[];
}

/** What a shader's body is written from. Target k is `out${k}`, from position `start${k}`. */
export interface Element {
  readonly fused: Fused;
  /** The variables that hold the results. */
  readonly results: readonly string[];
  /** The MSL types of the targets. */
  readonly types: readonly string[];
  /** For each array, 1 if it moves with `i`, or else 0. */
  readonly strides: readonly number[];
  position(array: number): string;
}

/** What is done with a block, which is the elements from `first` to `end`, and is the job's `block`th. */
export interface Pattern {
  readonly name: string;
  /** How many elements each thread of a GPU takes. */
  readonly perThread: number;
  readonly helper?: string;
  serial(element: Element): string;
  cooperative(element: Element, shader: Shader): string;
}

interface Argument {
  readonly name: string;
  readonly type: string;
  readonly buffer?: Buffer;
  readonly scalar?: ScalarArgument;
}

const MAX_SLOTS = 32;
/** Fewer would only make more shaders to compile. */
const MIN_SLOTS = 8;
/** What is left of a CUDA kernel's 4 KB, in which a buffer takes 16 bytes. */
const MAX_ARGUMENT_BYTES = 3840;
/** The scalars take the 31st. */
const MAX_METAL_BUFFERS = 30;

const BUNDLE = defineCode(([first]) => first);

const movesNot = (strides: readonly number[], shape: Shape): boolean =>
  strides.every((stride, axis) => stride === 0 || shape[axis] === 1);

/** The value itself if it reads memory only in its own order, or single numbers. Any other is stored first. */
export function inOrder(value: Value): Value {
  const fits = ({ form, shape }: Value): boolean => {
    if (form.kind === "constant") return true;
    if (form.kind === "computed") return !form.table;
    const own = form.kind === "view" ? form.strides : contiguousStrides(shape);
    const strides = broadcastStrides(shape, own, value.shape);
    return isContiguous(value.shape, strides) || movesNot(strides, value.shape);
  };
  if (!new Trace(value).steps.every(fits)) stored(value);
  return value;
}

export function blockSize(shader: Pick<Shader, "serial">, { perThread }: Pattern): number {
  return shader.serial ? SERIAL_BATCH : perThread * COOPERATIVE_GROUP;
}

/** One job's part of a shader. Its arguments are local variables of the body. */
class Slot extends Shader {
  readonly arguments: Argument[] = [];
  readonly helpers = new Set<string>();
  readonly element: Element;
  readonly size: number;
  readonly targets: readonly Target[];
  /** Jobs with the same signature can share a launch. */
  readonly signature: string;

  constructor({ results, targets }: Job) {
    super(results[0].device, "slot");
    const [{ device, dtype, shape, size }] = results;
    this.targets = targets;
    const form = { kind: "computed", name: "foreach", code: BUNDLE, operands: results, steps: 0, loads: 0 } as const;
    const trace = new Trace(new Value(device, dtype, shape, { ...form, operandDType: undefined, table: undefined }));
    const fused = new Fused(this, trace);
    // A lone element counts as moving, so that it shares the others' shader.
    const ranks = trace.steps.filter((step) => ["stored", "view"].includes(step.form.kind)).map((s) => s.shape.length);
    const strides = fused.strides.map((own, at) => ((size > 1 ? movesNot(own, shape) : ranks[at] === 0) ? 0 : 1));
    const types = targets.map(({ value }) => DTYPES[value.dtype].stored);
    targets.forEach(({ value, offset }, at) => {
      this.buffer(`out${at}`, types[at], (value.form as Stored).buffer);
      this.position(`start${at}`, offset);
    });
    this.position("size", (this.size = size));
    const position = (array: number): string => (strides[array] ? " + i" : "");
    this.element = { fused, results: results.map(({ step }) => `v${step}`), types, strides, position };
    const statements = fused.aroundLoop(position, strides);
    this.signature = JSON.stringify([statements, this.element.results, this.arguments.map(({ type }) => type)]);
  }

  override buffer(name: string, type: string, buffer: Buffer): string {
    this.arguments.push({ name, type, buffer });
    return name;
  }

  override scalar(name: string, type: string, scalar: ScalarArgument): string {
    this.arguments.push({ name, type, scalar });
    return name;
  }

  override include(helper: string): void {
    this.helpers.add(helper);
  }
}

const localType = ({ type, buffer }: Argument): string => (buffer ? `device ${type}*` : type);

function pass(shader: Shader, { type, buffer, scalar }: Argument, name: string): string {
  return buffer ? shader.buffer(name, type, buffer) : shader.scalar(name, type, scalar!);
}

/** How many slots a launch has room for. */
function capacityFor(slots: readonly Slot[], isShared: readonly boolean[]): number {
  const [{ arguments: all, device, serial }] = slots;
  // A CPU runs a GPU's shaders only to test them, so there they are as Metal's.
  const isForMetal = device.backend === "metal" || (device.backend === "cpu" && !serial);
  const fitting = (room: number, cost: (argument: Argument) => number, extra: number): number => {
    const total = (shared: boolean): number =>
      all.reduce((sum, argument, at) => sum + (isShared[at] === shared ? cost(argument) : 0), 0);
    return Math.floor((room - total(true)) / Math.max(total(false) + extra, 1));
  };
  const most = Math.min(
    isForMetal ? fitting(MAX_METAL_BUFFERS, ({ buffer }) => (buffer ? 1 : 0), 0) : Infinity,
    fitting(MAX_ARGUMENT_BYTES, ({ buffer }) => (buffer ? 16 : 8), 8),
    slots.length === 1 ? 1 : slots.length <= MIN_SLOTS ? MIN_SLOTS : MAX_SLOTS,
  );
  return Math.max(most, 1);
}

/** A binary search for the slot that holds `block`. */
function choose(assignments: readonly string[], from: number, to: number): string {
  if (to - from === 1) return assignments[from];
  const middle = (from + to) >> 1;
  return `if (block < p.before_${middle}) {
    ${choose(assignments, from, middle)}
  } else {
    ${choose(assignments, middle, to)}
  }`;
}

function launch(pattern: Pattern, slots: readonly Slot[], capacity: number, isShared: readonly boolean[]): void {
  const [{ device, element, helpers, arguments: all }] = slots;
  const shader = new Shader(device, pattern.name);
  const step = blockSize(shader, pattern);
  for (const helper of helpers) shader.include(helper);
  if (pattern.helper) shader.include(pattern.helper);
  const locals = all.map(
    (each, at) =>
      `${localType(each)} ${each.name}${isShared[at] ? ` = ${pass(shader, each, `${each.name}_all`)}` : ""};`,
  );
  let blocks = 0;
  const assignments = Array.from({ length: capacity }, (_, index) => {
    // No block falls in a spare slot.
    const own = (slots[index] ?? slots[0]).arguments.filter((__, at) => !isShared[at]);
    const before = shader.scalar(`before_${index}`, "uint", blocks);
    blocks += Math.ceil((slots[index]?.size ?? 0) / step);
    return `block -= ${before}; ${own.map((each) => `${each.name} = ${pass(shader, each, `${each.name}_${index}`)};`).join(" ")}`;
  });
  const start = `
    uint block = ${shader.serial ? "id" : "group"};
    ${locals.join("\n")}
    ${choose(assignments, 0, capacity)}`;
  const range = `${shader.index} first = ${shader.index}(block) * ${step}, end = size - first < ${step} ? size : first + ${step};`;
  let work: Work;
  if (shader.serial) {
    // A CPU's compiler gives up on vectorising a loop over this many pointers, unless it is told that none overlap.
    const parameters = all.map((each) => `${localType(each)}${each.buffer ? " __restrict" : ""} ${each.name}`);
    shader.include(`inline void run_block(${parameters.join(", ")}, uint block) {
      ${range}
      ${pattern.serial(element)}
    }`);
    const elements = slots.reduce((sum, { size }) => sum + size, 0);
    work = shader.byThread(
      `${start}\nrun_block(${all.map(({ name }) => name).join(", ")}, block);`,
      blocks,
      elements / blocks,
    );
  } else {
    work = shader.byGroup(`${start}\n${range}\n${pattern.cooperative(element, shader)}`, blocks, COOPERATIVE_GROUP);
  }
  shader.run(work);
  const { source } = shader.compile(work);
  for (const { value } of slots.flatMap(({ targets }) => targets)) value.source = source;
}

/** Queues the jobs, which are on one device, in as few launches as their signatures and the device allow. */
export function runTogether(pattern: Pattern, jobs: readonly Job[]): void {
  const groups = new Map<string, Slot[]>();
  for (const job of jobs.filter(({ results }) => results[0].size > 0)) {
    const slot = new Slot(job);
    if (groups.has(slot.signature)) groups.get(slot.signature)!.push(slot);
    else groups.set(slot.signature, [slot]);
  }
  for (const slots of groups.values()) {
    const isShared = slots[0].arguments.map(
      ({ name, buffer, scalar }, at) =>
        name !== "size" &&
        slots.every(({ arguments: own }) => own[at].buffer === buffer && Object.is(own[at].scalar, scalar)),
    );
    const capacity = capacityFor(slots, isShared);
    for (let at = 0; at < slots.length; at += capacity)
      launch(pattern, slots.slice(at, at + capacity), capacity, isShared);
  }
}
