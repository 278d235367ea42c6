// A small input takes about as long to record as to compute. So work that keeps meeting the same shapes is compiled.

import { DynamicVariable } from "../../base/dynamic-variable.js";
import { planned } from "../../graph/graph.js";
import { openGraph } from "../../graph/value.js";
import { compile } from "../../tensor/compile/compile.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Snapshot } from "./snapshot.js";

/** Computes a tensor by one plan, which fuses what it can and frees each intermediate result after its last use. */
export const inOnePlan = (work: () => Tensor): Tensor => planned(() => work().evaluate());

/** A trace ends in a garbage collection, which only several replays pay for. */
const PLAIN_CALLS = 8;
const MOST_KINDS = 64;

type Work = (...inputs: unknown[]) => Tensor;

/** A compiled function finds its work here, so that it keeps none of a call's texts or images alive. */
const running = new DynamicVariable<Work | undefined>(undefined);
const compileRunning = (): Work => compile((...inputs) => running.current!(...inputs));

export class Replays {
  /** By their name and shapes, the latest last. */
  readonly #kinds = new Map<string, { calls: number; compiled?: Work }>();

  /** `asLoaded` has the model's layers and settings. Once one differs, a user's code may run, which no replay would. */
  constructor(private readonly asLoaded: Snapshot) {}

  /** `name` stands for all that `work` depends on, but for the model and its inputs. */
  run<Inputs extends (Tensor | undefined)[]>(
    name: string,
    work: (...inputs: Inputs) => Tensor,
    inputs: Inputs,
  ): Tensor {
    const plainly = (...given: Inputs): Tensor => inOnePlan(() => work(...given));
    if (openGraph.current) return plainly(...inputs);
    if (!this.asLoaded.stillHolds) {
      // Their traces would keep the old layers alive.
      this.#kinds.clear();
      return plainly(...inputs);
    }
    const key = [name, ...inputs.map((input) => input?.shape.join("×"))].join();
    const kind = this.#kinds.get(key) ?? { calls: 0 };
    this.#kinds.delete(key);
    if (this.#kinds.size === MOST_KINDS) this.#kinds.delete(this.#kinds.keys().next().value!);
    this.#kinds.set(key, kind);
    if (++kind.calls <= PLAIN_CALLS) return plainly(...inputs);
    return running.during(plainly as Work, () => (kind.compiled ??= compileRunning())(...inputs));
  }
}
