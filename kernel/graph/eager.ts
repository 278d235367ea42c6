// Outside a graph, checking shapes, choosing an implementation and writing its shader take far longer than a small
// launch does. So what a call did is noted, and a later call on inputs of the same form only does that again.

import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { inheritChecks, type Check, type Explain } from "./checks.js";
import { execute, recorder, type Command } from "./commands.js";
import { DTYPES } from "./dtype.js";
import { addParams } from "./graph-key.js";
import { autocastDType } from "./precision.js";
import { Relay } from "./relay.js";
import { Memo } from "./shaders/memo.js";
import { styleOf } from "./shaders/style.js";
import { isTaping } from "./tape.js";
import { inputsOf, openGraph, Value, type Form } from "./value.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

/** Past these, the device's time hides JavaScript's, or temporaries have to be freed as the work goes. */
const MOST = { inputs: 16, commands: 32, bytes: 32 << 20 };

/** Values are known by their places: first all that the inputs are made of, and then those that the call made. */
type FormOf = (values: readonly Value[], buffers: readonly Buffer[]) => Form;

/** Buffers are known by slots: the inputs', the device's empty one, and then those that the call acquired. */
interface Script {
  readonly byteLengths: readonly number[];
  readonly commands: readonly { readonly command: Command; readonly slots: readonly number[] }[];
  readonly made: readonly (Pick<Value, "dtype" | "shape" | "source" | "uses"> & { readonly formOf: FormOf })[];
  /** Lazy inputs that the call inlined, or stored in a slot. */
  readonly changed: readonly (Pick<Value, "source" | "uses"> & { readonly place: number; readonly slot: number })[];
  readonly temporaries: readonly number[];
  readonly results: readonly number[];
}

/** A stored value has none, and starts with its dtype. */
const enum Tag {
  View = -1,
  Computed = -2,
  LookUp = -3,
  Constant = -4,
  /** Less the input's place. */
  Input = -5,
}

/** Null is for a call that has to run in full each time. */
const scripts = new WeakMap<Device, Memo<Script | null>>();

/** Spells out a value, and lists it after what it is made of. False if it has no key. */
function describe(memo: Memo<unknown>, value: Value, values: Value[], buffers: Buffer[]): boolean {
  if (values[value.step] === value) return true;
  const { form } = value;
  if (value.graph) return false;
  if (form.kind === "stored") buffers.push(form.buffer);
  else if (form.kind === "view") {
    if (form.base && !describe(memo, form.base, values, buffers)) return false;
    memo.add(Tag.View);
    memo.add(form.base?.step ?? -1);
    memo.add(form.offset);
    memo.addList(form.strides);
  } else if (form.kind === "computed") {
    const operands = inputsOf(form);
    for (const operand of operands) if (!describe(memo, operand, values, buffers)) return false;
    memo.add(form.table ? Tag.LookUp : Tag.Computed);
    memo.add(form.code.id);
    memo.add(form.operandDType ? DTYPES[form.operandDType].id : -1);
    // These decide whether it is inlined.
    memo.add(2 * value.uses + Number(value.isShared));
    memo.add(form.steps);
    memo.add(form.loads);
    memo.add(operands.length);
    for (const operand of operands) memo.add(operand.step);
  } else if (form.kind === "constant" && typeof form.scalar === "number" && !Object.is(form.scalar, -0)) {
    memo.add(Tag.Constant);
    memo.add(form.scalar);
  } else return false;
  memo.add(DTYPES[value.dtype].id);
  memo.addList(value.shape);
  value.step = values.push(value) - 1;
  return true;
}

/** A shader whose scalars will not change is queued as a routine is, with no need to pack them again. */
function packed(command: Command): Command {
  if (command.kind !== "shader") return command;
  const { program, scalars, grid } = command;
  return { kind: "routine", routine: program, inputs: 0, constants: program.pack(scalars).slice(), grid };
}

/** Notes a call as it runs. */
class Scribe extends Relay {
  readonly #forms: Form[];
  readonly #uses: number[];
  readonly #firstAcquired: number;
  readonly #commands: Script["commands"][number][] = [];
  readonly #made: Script["made"][number][] = [];
  /** The slots that a value has taken over. */
  readonly #owned = new Set<number>();
  #isRepeatable: boolean;

  constructor(
    private readonly values: Value[],
    private readonly buffers: Buffer[],
  ) {
    super();
    this.#forms = values.map(({ form }) => form);
    this.#uses = values.map(({ uses }) => uses);
    this.#firstAcquired = buffers.length;
    // Slots could not tell two inputs apart that share a buffer.
    this.#isRepeatable = buffers.every((buffer, slot) => buffers.indexOf(buffer) === slot);
  }

  override acquire(device: Device, byteLength: number): Buffer {
    const buffer = super.acquire(device, byteLength);
    if (this.#isRepeatable) this.buffers.push(buffer);
    this.#isRepeatable &&= device === this.buffers[0].device;
    return buffer;
  }

  override note(command: Command, buffers: readonly Buffer[]): void {
    super.note(command, buffers);
    if (!this.#isRepeatable) return;
    const slots = buffers.map((buffer) => this.buffers.indexOf(buffer));
    this.#isRepeatable =
      this.#commands.push({ command: packed(command), slots }) <= MOST.commands && !slots.includes(-1);
  }

  override noteStatus(status: Buffer, explain: Explain): Check[] {
    this.#isRepeatable = false;
    return super.noteStatus(status, explain);
  }

  override noteRead(): void {
    this.#isRepeatable = false;
  }

  scriptFor(outputs: readonly Value[]): Script | null {
    const byteLengths = this.buffers.slice(this.#firstAcquired).map(({ byteLength }) => byteLength);
    if (!this.#isRepeatable || byteLengths.reduce((sum, each) => sum + each, 0) > MOST.bytes) return null;
    const changed: Script["changed"][number][] = [];
    this.values.forEach(({ form, source, uses }, place) => {
      if (form !== this.#forms[place]) changed.push({ place, source, uses, slot: this.#takeOver(form) });
      else if (form.kind === "computed" && uses !== this.#uses[place]) changed.push({ place, source, uses, slot: -1 });
    });
    const results = outputs.map((output) => this.#placeOf(output));
    const temporaries = byteLengths.map((_, at) => this.#firstAcquired + at).filter((slot) => !this.#owned.has(slot));
    const script = { byteLengths, commands: this.#commands, made: this.#made, changed, temporaries, results };
    return this.#isRepeatable ? script : null;
  }

  #takeOver(form: Form): number {
    const slot = form.kind === "stored" ? this.buffers.indexOf(form.buffer) : -1;
    if (slot < this.#firstAcquired || this.#owned.has(slot)) this.#isRepeatable = false;
    this.#owned.add(slot);
    return slot;
  }

  #placeOf(value: Value): number {
    const known = this.values.indexOf(value);
    if (known >= 0) return known;
    const { dtype, shape, form, source, uses, bounds } = value;
    // They may come from those of the inputs, which are not in the key.
    if (bounds) this.#isRepeatable = false;
    const places = inputsOf(form).map((input) => this.#placeOf(input));
    const formOf = form.kind === "stored" ? storedIn(this.#takeOver(form)) : likewise(form, places);
    this.#made.push({ dtype, shape, source, uses, formOf });
    return this.values.push(value) - 1;
  }
}

function storedIn(slot: number): FormOf {
  return (_, buffers) => ({ kind: "stored", buffer: buffers[slot] });
}

/** The same form over the values in these places. It keeps none of the form's own alive. */
function likewise(given: Form, places: readonly number[]): FormOf {
  if (given.kind === "view") {
    const { strides, offset } = given;
    return (values) => ({ kind: "view", base: places.length > 0 ? values[places[0]] : undefined, strides, offset });
  }
  if (given.kind !== "computed") return always(given);
  const { name, code, operandDType, steps, loads } = given;
  const [operands, table] = [places.slice(0, given.operands.length), places.at(given.operands.length)];
  return (values) => ({
    kind: "computed",
    name,
    code,
    operands: operands.map((place) => values[place]),
    operandDType,
    table: table === undefined ? undefined : values[table],
    steps,
    loads,
  });
}

function always(form: Form): FormOf {
  return () => form;
}

function perform(script: Script, inputs: readonly Value[], values: Value[], buffers: Buffer[]): Value[] {
  const { device } = inputs[0];
  const checks = inheritChecks(inputs);
  for (const byteLength of script.byteLengths) buffers.push(device.scratch(byteLength));
  for (const { command, slots } of script.commands) {
    const own = slots.map((slot) => buffers[slot]);
    execute(command, own);
  }
  for (const { dtype, shape, source, uses, formOf } of script.made) {
    const value = new Value(device, dtype, shape, formOf(values, buffers), checks);
    value.source = source;
    value.uses = uses;
    values.push(value);
  }
  for (const { place, source, uses, slot } of script.changed) {
    const value = values[place];
    value.source = source;
    value.uses = uses;
    if (slot >= 0) value.settle(buffers[slot]);
  }
  for (const slot of script.temporaries) buffers[slot].dispose();
  return script.results.map((place) => values[place]);
}

type Operation<Params> = (inputs: readonly Value[], params: Params) => readonly Value[];

let nextId = 0;

/**
 * The same operation, but quicker on inputs of a form that it has had. It may depend on those forms, on autocast, and on
 * `params`, which is plain data as a primitive's is.
 */
export function remembering<Params = undefined>(operation: Operation<Params>): Operation<Params> {
  const id = nextId++;
  return (inputs, params) => {
    const isPlain = !openGraph.current && !recorder.current && !isTaping();
    if (!isPlain || inputs.length > MOST.inputs) return operation(inputs, params);
    const { device } = inputs[0];
    let memo = scripts.get(device);
    if (!memo) scripts.set(device, (memo = new Memo()));
    const values: Value[] = [];
    const buffers = [device.emptyBuffer];
    memo.begin();
    memo.add(2 * id + (styleOf(device) === "serial" ? 1 : 0));
    memo.add(autocastDType.current ? DTYPES[autocastDType.current].id : -1);
    if (params !== undefined) addParams(memo, params);
    for (const input of inputs) {
      if (input.device !== device || !describe(memo, input, values, buffers)) return operation(inputs, params);
      memo.add(Tag.Input - input.step);
    }
    const script = memo.find();
    if (script !== undefined) return script ? perform(script, inputs, values, buffers) : operation(inputs, params);
    const scribe = new Scribe(values, buffers);
    const outputs = recorder.during(scribe, () => operation(inputs, params));
    memo.keep(scribe.scriptFor(outputs));
    return outputs;
  };
}

keepHiddenClass(new Scribe([], []));
