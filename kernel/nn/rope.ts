import { checkFlag, checkNumber, checkOptions, isList, quote } from "../base/validate.js";
import type { Device } from "../device/device.js";
import { checkSameDevice } from "../graph/compute.js";
import { floatFor } from "../graph/dtype.js";
import { upload } from "../graph/evaluate.js";
import { formatShape, sizeOf } from "../graph/shape.js";
import { isTracked } from "../graph/tape.js";
import { untraced } from "../graph/tracing.js";
import type { Value } from "../graph/value.js";
import { astype } from "../ops/elementwise/apply.js";
import { rotate } from "../ops/rope/rope.js";
import { reshape } from "../ops/shapes/views.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { onValue, optional } from "./arguments.js";

export interface RopeOptions {
  /** [positions], or [batch, positions]. By default 0, 1, 2 and so on. */
  readonly positions?: TensorLike;
  /** Added to each position. When decoding, it is how many tokens the cache holds. */
  readonly offset?: number;
  /** Pair i of n turns by base^(−i / n) radians for each position. 10,000 by default. */
  readonly base?: number;
  /** Those angles, in place of `base`. If there are fewer than half as many as features, the last features do not turn. */
  readonly frequencies?: ArrayLike<number> | Tensor;
  /** Multiplies the turned features, as YaRN does. */
  readonly scale?: number;
  /** Pairs neighbouring features, as GPT-J does. By default the halves are paired, as in Hugging Face's Llama. */
  readonly interleaved?: boolean;
}

const MOST_TABLES = 64;
/** Each layer of a model asks for the same frequencies, at each token. */
const tables = new WeakMap<Device, Map<string, Value>>();

function tableOf(device: Device, key: string, compute: () => ArrayLike<number>): Value {
  if (!tables.has(device) || tables.get(device)!.size > MOST_TABLES) tables.set(device, new Map());
  const known = tables.get(device)!;
  if (!known.has(key)) {
    const numbers = Float32Array.from(compute());
    known.set(key, untraced(() => upload(device, "float32", [numbers.length], numbers)).retain());
  }
  return known.get(key)!;
}

function frequenciesFor({ device, shape }: Value, { base, frequencies }: RopeOptions): Value {
  const pairs = shape.at(-1)! / 2;
  if (frequencies === undefined) {
    const checked = checkNumber("rope", "base", base ?? 10000, "finite and positive", (number) => number > 0);
    if (!Number.isInteger(pairs)) throw new RangeError(`rope: the last axis of ${formatShape(shape)} is not of pairs.`);
    return tableOf(device, `${checked}^${pairs}`, () =>
      Array.from({ length: pairs }, (_, at) => checked ** (-at / pairs)),
    );
  }
  if (base !== undefined) throw new TypeError("rope: frequencies take the place of base. Give only one of them.");
  const numbers = frequencies instanceof Tensor || !isList(frequencies) ? [] : Array.from(frequencies);
  if (!(frequencies instanceof Tensor) && !(numbers.length > 0 && numbers.every(Number.isFinite))) {
    throw new TypeError(`rope: frequencies must be a list of numbers, but are ${quote(frequencies)}.`);
  }
  const table =
    frequencies instanceof Tensor
      ? astype(Tensor.valueFor("rope", frequencies), "float32")
      : tableOf(device, numbers.join(), () => numbers);
  if (table.shape.length === 1 && table.size > 0 && table.size <= pairs) return table;
  throw new RangeError(
    `rope: frequencies have shape ${formatShape(table.shape)}, but ${formatShape(shape)} has ${Math.floor(pairs)} pairs.`,
  );
}

function positionsFor({ shape }: Value, batch: number, positions: Value): Value {
  const rows = shape.at(-2)!;
  const [last, first = 1, ...others] = positions.shape.toReversed();
  if ((last ?? 1) === rows && (first === 1 || first === batch) && others.length === 0)
    return reshape(positions, [first, rows]);
  throw new RangeError(
    `rope: positions have shape ${formatShape(positions.shape)}, but ${formatShape(shape)} needs [${rows}] or ` +
      `[${batch}, ${rows}]. Its axes are […, heads, positions, features].`,
  );
}

/** Rotary position embeddings, for queries or keys of […, heads, positions, features]. */
export function rope(x: TensorLike, options: RopeOptions = {}): Tensor {
  checkOptions("rope", options, ["positions", "offset", "base", "frequencies", "scale", "interleaved"]);
  const rotation = {
    offset: checkNumber("rope", "offset", options.offset ?? 0),
    scale: checkNumber("rope", "scale", options.scale ?? 1),
    interleaved: checkFlag("rope", "interleaved", options.interleaved, false),
    isInverse: false,
  };
  return onValue("rope", x, (given) => {
    const value = astype(given, floatFor(given.dtype));
    const { shape } = value;
    if (shape.length < 2) throw new RangeError(`rope: shape ${formatShape(shape)} is not […, positions, features].`);
    if (value.size === 0) return value;
    const batch = shape.length > 2 ? shape[0] : 1;
    const positions = optional("rope", value, options.positions);
    const others = [frequenciesFor(value, options), ...(positions ? [positionsFor(value, batch, positions)] : [])];
    checkSameDevice("rope", [value, ...others]);
    if (others.some(isTracked)) {
      throw new TypeError("rope: positions and frequencies get no gradient. To learn them, write it with sin and cos.");
    }
    const heads = reshape(value, [batch, sizeOf(shape.slice(1, -2)), ...shape.slice(-2)]);
    return reshape(rotate([heads, ...others], rotation)[0], shape);
  });
}
