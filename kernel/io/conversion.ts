// Turns a file's numbers into another dtype. A float may round, but no number is clipped, wrapped or cut short, and no
// whole number changes unasked.

import { integerRange, isFloat, isLong, type DType, type TypedArray } from "../graph/dtype.js";
import { decode, encode } from "../graph/host/elements.js";
import { NumberScan } from "../graph/host/whole-numbers.js";
import type { StoredTensor } from "./entry.js";

/** The dtype that the caller asked for, if any. */
export interface Wish {
  readonly dtype: DType | undefined;
  /** The array's name, in a file of several. */
  readonly name?: string;
  /** Whether the dtype was asked for all of them, perhaps with no thought of this one. */
  readonly isForAll?: boolean;
  /** Whether float64 stays so with no dtype, as it must in a file that we saved. */
  readonly keepsDoubles?: boolean;
}

/** A wider matrix is no table with a column of ids. */
const MOST_COLUMNS = 4096;
/** float32 has every whole number up to here. */
const EXACT_UP_TO = 2 ** 24;

export class Conversion {
  readonly dtype: DType;
  readonly #whole = new NumberScan();
  /** By column, for each that has had no fraction so far. */
  readonly #columns = new Map<number, NumberScan>();
  #done = 0;

  constructor(
    private readonly entry: Pick<StoredTensor, "shape" | "columnMajor"> & { readonly dtype: DType },
    private readonly wish: Wish,
    private readonly fault: (problem: string) => Error,
  ) {
    this.dtype = wish.dtype ?? (entry.dtype === "float64" && !wish.keepsDoubles ? "float32" : entry.dtype);
    const [rows, columns] = entry.shape;
    if (entry.dtype === "float64" && entry.shape.length === 2 && rows > 1 && columns <= MOST_COLUMNS) {
      for (let column = 0; column < columns; column++) this.#columns.set(column, new NumberScan());
    }
  }

  /** The next elements, from the file's bits to the device's. */
  convert(bits: TypedArray): TypedArray {
    const [from, to] = [this.entry.dtype, this.dtype];
    if (from === to) return bits;
    const numbers = decode(bits, from);
    if (!this.wish.dtype) this.#scan(numbers as Float64Array);
    if (!isFloat(to)) this.#checkFit(numbers);
    const converted =
      to === "float32" && !isLong(from)
        ? new Float32Array(numbers as Float64Array)
        : encode("load", { elements: numbers, shape: [numbers.length], dtype: "float32" }, to);
    if (isFloat(to)) this.#checkRounding(numbers, decode(converted, to) as Float32Array);
    return converted;
  }

  /** Call after the last elements, since one fraction among them makes them all measurements. */
  finish(): void {
    const round = `${this.#option("float32")} to round it`;
    const { loss } = this.#whole;
    if (loss) {
      const keep = `${loss.keptBy ? `${this.#option(loss.keptBy)} or ` : ""}${this.#option("float64")}`;
      throw this.fault(`${loss.problem}. Pass ${keep} to keep it, or ${round}`);
    }
    for (const [column, { loss }] of this.#columns) {
      if (!loss) continue;
      throw this.fault(`in column ${column} ${loss.problem}. Pass ${this.#option("float64")} to keep it, or ${round}`);
    }
  }

  #scan(numbers: Float64Array): void {
    this.#whole.add(numbers);
    const { shape, columnMajor } = this.entry;
    const [rows, columns] = shape;
    const start = this.#done;
    this.#done += numbers.length;
    // So far no column has a fraction or a number that would change.
    if (this.#whole.isWhole && !this.#whole.loss) return;
    for (const [column, scan] of this.#columns) {
      const step = columnMajor ? 1 : columns;
      const first = columnMajor ? Math.max(column * rows - start, 0) : (column - (start % columns) + columns) % columns;
      const end = columnMajor ? Math.min((column + 1) * rows - start, numbers.length) : numbers.length;
      const large: number[] = [];
      for (let index = first; index < end; index += step) {
        const x = numbers[index];
        if (Number.isFinite(x) && !Number.isSafeInteger(x)) {
          this.#columns.delete(column);
          break;
        }
        if (Math.abs(x) > EXACT_UP_TO) large.push(x);
      }
      scan.add(large);
    }
  }

  #checkFit(numbers: TypedArray): void {
    const [least, most] = integerRange(this.dtype);
    // Both are powers of two, which a number holds exactly.
    const [low, past] = [Number(least), Number(most + 1n)];
    for (let index = 0; index < numbers.length; index++) {
      const x = numbers[index];
      if (typeof x === "number" && !Number.isInteger(x)) {
        throw this.fault(`${x} is not a whole number, so it cannot be ${this.dtype}${this.#byName()}`);
      }
      if (x < low || x >= past) {
        throw this.fault(`${x} does not fit in ${this.dtype}, which holds ${least} to ${most}${this.#byName()}`);
      }
    }
  }

  #checkRounding(numbers: TypedArray, rounded: Float32Array): void {
    const mustKeep = this.wish.isForAll && !isFloat(this.entry.dtype);
    for (let index = 0; index < rounded.length; index++) {
      const x = numbers[index];
      const y = rounded[index];
      if (!Number.isFinite(y) && Number.isFinite(Number(x))) {
        const remedy = this.wish.dtype ? "" : `. Pass ${this.#option("float64")} to keep it`;
        throw this.fault(`${x} is too large for ${this.dtype}${remedy}`);
      }
      if (mustKeep && (typeof x === "bigint" ? BigInt(y) : y) !== x) {
        throw this.fault(`${this.dtype} would change the whole number ${x} to ${y}${this.#byName()}`);
      }
    }
  }

  #byName(): string {
    return this.wish.isForAll ? ". Give dtype by name, as { dtype: { NAME: DTYPE } }, for those to convert" : "";
  }

  #option(dtype: DType): string {
    const { name } = this.wish;
    return `{ dtype: ${name === undefined ? `"${dtype}"` : `{ ${JSON.stringify(name)}: "${dtype}" }`} }`;
  }
}
