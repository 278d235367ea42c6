// Reads and writes of a model's states.

import type { Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { Var, type Builder, type Lowering, type Run } from "./builder.js";
import { boundsOf, sliced } from "./shapes.js";

/** Core ML has states of no other type. */
const STATE = "float16";

export function readState(b: Builder, name: string, shape: Shape): Var {
  if (!b.states.has(name)) b.states.set(name, new Var(STATE, shape));
  return b.op("read_state", { input: b.states.get(name) }, STATE, shape);
}

export function writeState(b: Builder, name: string, data: Var): void {
  b.emit("write_state", { input: b.states.get(name), data: b.cast(data, STATE) }, []);
}

/** A state of [layers, 1, heads, capacity, features]. */
export interface Cache {
  readonly name: string;
  readonly capacity: number;
  /** Counted while the model is traced. */
  layers: number;
}

export const STATES: Record<string, Lowering> = {
  /** The new tokens' positions. A table that they index is sliced, which needs no indices and no checks. */
  cachePositions(b, _, run: Run) {
    const positions = b.range(run.start, run.end);
    b.runs.set(positions, run);
    return positions;
  },

  /** Adds a layer's new keys or values, and gives all that it has so far. */
  extendCache(b, [{ shape }], fresh: Value, { name, capacity, layers }: Cache, layer: number) {
    const [end, ofLayer] = [shape[2], shape.with(2, capacity)];
    const bounds = boundsOf(5, [layer, null, null, [end - fresh.shape[2], end]]);
    const whole = (): Var => readState(b, name, [layers, ...ofLayer]);
    writeState(b, name, b.on("slice_update", whole(), { update: b.of(fresh, STATE), ...bounds }));
    return b.cast(sliced(b, sliced(b, whole(), [layer], ofLayer), [null, null, [0, end]], shape), b.precision);
  },
};
