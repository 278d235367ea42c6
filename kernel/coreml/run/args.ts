import type { Device } from "../../device/device.js";
import { keepAsItLies } from "../../graph/channels-last.js";
import { Value } from "../../graph/value.js";
import { widen } from "../../ops/elementwise/apply.js";
import { checkAxis, type Shape } from "../../graph/shape.js";
import type { Body, Node } from "./graph.js";
import { Known, Texts, toValue, type Item, type Numeric } from "./items.js";

/** Where a node runs. */
export interface Scope {
  readonly device: Device;
  get(name: string): Item;
  runBlock(block: Body, inputs: readonly Item[]): Item[];
}

/** What an op is given, by parameter name. A parameter with no default must be present. */
export class Args {
  constructor(
    readonly node: Node,
    readonly scope: Scope,
  ) {}

  get device(): Device {
    return this.scope.device;
  }

  get x(): Value {
    return this.tensor("x");
  }

  /** For an op of several steps, which then rounds to its dtype only once. */
  get wide(): Value {
    return widen(this.x);
  }

  /** For an op that gives a view. */
  get viewed(): Value {
    return keepAsItLies(this.x);
  }

  has(name: string): boolean {
    return this.node.inputs[name]?.length > 0;
  }

  item(name: string): Item {
    if (!this.has(name)) throw new TypeError(`it has no "${name}"`);
    return this.scope.get(this.node.inputs[name][0]);
  }

  items(name: string): Item[] {
    return (this.node.inputs[name] ?? []).map((each) => this.scope.get(each));
  }

  /** Left on the host, if it is there. */
  numeric(name: string): Numeric {
    const item = this.item(name);
    return item instanceof Known ? item : toValue(item, this.device);
  }

  tensor(name: string): Value {
    return toValue(this.item(name), this.device);
  }

  optional(name: string): Value | undefined {
    return this.has(name) ? this.tensor(name) : undefined;
  }

  tensors(name: string): Value[] {
    return this.items(name).map((item) => toValue(item, this.device));
  }

  /** Waits for the device if only it has them. */
  numbers(name: string, otherwise?: readonly number[]): readonly number[] {
    if (otherwise && !this.has(name)) return otherwise;
    return this.node.inputs[name]?.length > 1 ? this.items(name).flatMap(numbersOf) : numbersOf(this.item(name));
  }

  number(name: string, otherwise?: number): number {
    return otherwise !== undefined && !this.has(name) ? otherwise : this.numbers(name)[0];
  }

  flag(name: string, otherwise: boolean = false): boolean {
    return this.number(name, Number(otherwise)) !== 0;
  }

  axis(shape: Shape, otherwise?: number, name: string = "axis"): number {
    return checkAxis(name, this.number(name, otherwise), shape);
  }

  text(name: string, otherwise?: string): string {
    if (otherwise !== undefined && !this.has(name)) return otherwise;
    const item = this.item(name);
    if (item instanceof Texts) return item.data[0];
    throw new TypeError(`its "${name}" is not text`);
  }

  /** The entry that a parameter names, in either case. */
  choice<T>(name: string, choices: Readonly<Record<string, T>>, otherwise?: string): T {
    const text = this.text(name, otherwise);
    if (Object.hasOwn(choices, text.toLowerCase())) return choices[text.toLowerCase()];
    throw new RangeError(`its ${name} "${text}" is none of ${Object.keys(choices).join(", ")}`);
  }
}

export function numbersOf(item: Item): readonly number[] {
  if (item instanceof Known) return item.data;
  if (item instanceof Value) return Known.read(item).data;
  throw new TypeError("expected numbers");
}
