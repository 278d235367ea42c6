// Both sides cut their inputs from the same two pools of numbers, so that their results can be compared. peer.py has the same steps.
import { tensor, type Device, type Tensor } from "metalbook";
import type { Input } from "./draw.js";

/** A prime, so that no row of a tensor repeats another. */
const POOL_LENGTH = 8_388_593;
const BETWEEN_INPUTS = 1_000_003;

export class Pools {
  readonly normal: Tensor;
  readonly uniform: Tensor;

  constructor(device: Device) {
    this.normal = tensor.randn([POOL_LENGTH], { seed: 1, device });
    this.uniform = tensor.rand([POOL_LENGTH], { seed: 2, device });
  }

  #numbers(pool: Tensor, shape: readonly number[], which: number): Tensor {
    const [first, count] = [which * BETWEEN_INPUTS, shape.reduce((size, length) => size * length, 1)];
    const long = pool.tile([Math.ceil((first + count) / POOL_LENGTH)]);
    return long
      .slice([first, first + count])
      .evaluate()
      .reshape(shape);
  }

  /** The `which`th input of a row. */
  make({ shape, dtype, range, layout }: Input, which: number): Tensor {
    const last = shape.at(-1) ?? 1;
    const isTurned = layout === "transposed" && shape.length > 1;
    const padded =
      layout === "sliced" ? shape.with(-1, last + 3) : layout === "stepped" ? shape.with(-1, 2 * last) : shape;
    const numbers = this.#numbers(
      range ? this.uniform : this.normal,
      isTurned ? [last, ...shape.slice(0, -1)] : padded,
      which,
    );
    const scaled = range
      ? numbers
          .mul(range[1] - range[0])
          .evaluate()
          .add(range[0])
      : numbers;
    const whole = (dtype.includes("float") ? scaled : scaled.floor()).astype(dtype).evaluate();
    if (isTurned) return whole.transpose([...shape.keys()].map((axis) => (axis + 1) % shape.length));
    return padded === shape ? whole : whole.slice("...", layout === "sliced" ? [1, last + 1] : [null, null, 2]);
  }

  /** A result's projection on random numbers, and its length. Equal results have equal ones. */
  digest(result: Tensor): [number, number] {
    const flat = result.evaluate().flatten();
    const real = (flat.dtype === "complex64" ? flat.real().add(flat.imag()) : flat.astype("float32")).evaluate();
    return [
      real
        .mul(this.#numbers(this.normal, real.shape, 7))
        .sum()
        .item(),
      real.norm().item(),
    ];
  }
}
