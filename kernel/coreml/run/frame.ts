// Runs steps, and holds their results.

import type { Device } from "../../device/device.js";
import { keepAsItLies } from "../../graph/channels-last.js";
import { releaseWithScope, scoped, Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { Args, type Scope } from "./args.js";
import type { Body } from "./graph.js";
import { Known, valuesIn, type Item } from "./items.js";
import { scheduleOf, type Step } from "./schedule.js";

export function retain<T extends Item>(item: T): T {
  for (const value of valuesIn(item)) value.retain();
  return item;
}

export function release(item: Item | undefined): void {
  for (const value of valuesIn(item)) value.release();
}

export class Frame implements Scope {
  readonly #items = new Map<string, Item>();

  constructor(
    readonly device: Device,
    private readonly outer: (name: string) => Item,
  ) {}

  get(name: string): Item {
    return this.#items.get(name) ?? this.outer(name);
  }

  set(name: string, item: Item): void {
    const previous = this.#items.get(name);
    this.#items.set(name, retain(item));
    release(previous);
  }

  drop(names: Iterable<string>): void {
    for (const name of names) {
      const item = this.#items.get(name);
      if (this.#items.delete(name)) release(item);
    }
  }

  clear(): void {
    this.drop(this.#items.keys());
  }

  execute({ node, stores }: Step): void {
    try {
      scoped(() => {
        const made = node.run(new Args(node, this));
        const results = (Array.isArray(made) ? made : [made]) as Item[];
        if (results.length < node.outputs.length) throw new RangeError(`it gives only ${results.length} results`);
        for (let index = 0; index < node.outputs.length; index++) {
          let item = results[index];
          const dtype = node.dtypes[index];
          if (dtype)
            item = item instanceof Value ? astype(item, dtype) : item instanceof Known ? item.astype(dtype) : item;
          if (stores && item instanceof Value && item.form.kind === "computed") keepAsItLies(item);
          this.set(node.outputs[index], item);
        }
      });
    } catch (error) {
      const { message, constructor } = error as Error;
      const place = node.outputs.length > 0 ? ` that makes "${node.outputs[0]}"` : "";
      const Kind = constructor === RangeError || constructor === TypeError ? (constructor as ErrorConstructor) : Error;
      throw new Kind(`In the model's ${node.type}${place}: ${message}`, { cause: error });
    }
  }

  /** Its results belong to the scope around the call. */
  runBlock(block: Body, inputs: readonly Item[]): Item[] {
    const frame = new Frame(this.device, (name) => this.get(name));
    if (inputs.length !== block.inputs.length) throw new RangeError(`its block takes ${block.inputs.length} values`);
    try {
      block.inputs.forEach((name, index) => frame.set(name, inputs[index]));
      for (const step of scheduleOf(block)) {
        frame.execute(step);
        frame.drop(step.releases);
      }
      const results = block.outputs.map((name) => retain(frame.get(name)));
      for (const result of results) valuesIn(result).forEach(releaseWithScope);
      return results;
    } finally {
      frame.clear();
    }
  }
}
