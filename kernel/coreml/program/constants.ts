// Turns a program's literals into values that ops can use.

import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";
import { evaluate } from "../../graph/evaluate.js";
import { scoped, type Value } from "../../graph/value.js";
import { decode, encode } from "../../graph/host/elements.js";
import { reshape } from "../../ops/shapes/views.js";
import { sameShape, sizeOf } from "../../graph/shape.js";
import { byteLengthOf, traitsOf, type ElementType, type Literal } from "../format/program.js";
import type { Blob, WeightFiles } from "../format/weight-files.js";
import { isSmall, Known, rounderTo, Texts, type Item } from "../run/items.js";
import { Packed } from "../../ops/matmul/quantized.js";
import type { Weights } from "../weights.js";

/** More floats than this are weights, which no plan needs to know. */
const MAX_KNOWN_FLOATS = 16;

/** The dtype in which values of a type are computed. */
export function dtypeFor(element: ElementType): DType | undefined {
  if (element === "string") return undefined;
  if (element === "float64") return "float32";
  return traitsOf(element).bits < 8 ? (element === "int4" ? "int8" : "uint8") : (element as DType);
}

export class Constants {
  /** By place in a weight file: tied weights, and several functions' weights, are stored once. */
  readonly #loaded = new Map<string, Value>();

  constructor(
    private readonly files: WeightFiles,
    private readonly weights: Weights,
  ) {}

  async load(literal: Literal): Promise<Item> {
    const { element, shape, content } = literal;
    const dtype = dtypeFor(element);
    if ("elements" in content) {
      if (!dtype) return new Texts(content.elements as string[]);
      this.weights.fileBytes += byteLengthOf(literal);
      return this.#fromNumbers(dtype, literal, (content.elements as number[]).map(rounderTo(dtype)));
    }
    const blob: Blob =
      "bytes" in content
        ? { stream: async (take) => take(content.bytes, 0) }
        : await this.files.find(literal, content.file, content.offset);
    const { bits } = traitsOf(element);
    if (bits >= 8 && (isKnown(dtype!, literal) || element === "float64")) {
      const bytes = new Uint8Array(byteLengthOf(literal));
      await blob.stream((part, position) => bytes.set(part, position));
      this.weights.fileBytes += bytes.length;
      const stored = element === "float64" ? new Float64Array(bytes.buffer) : new DTYPES[dtype!].array(bytes.buffer);
      return this.#fromNumbers(dtype!, literal, Array.from(decode(stored, dtype!) as ArrayLike<number>, Number));
    }
    const value = await this.#toDevice(literal, blob, bits < 8);
    if (bits < 8) return new Packed(value, bits, dtype as "int8" | "uint8", shape);
    return sameShape(value.shape, shape) ? value : scoped(() => this.weights.keep(reshape(value, shape)));
  }

  async #toDevice(literal: Literal, blob: Blob, isPacked: boolean): Promise<Value> {
    const { content, element, shape } = literal;
    const place = "file" in content ? `${content.offset} ${content.file}` : undefined;
    let value = place ? this.#loaded.get(place) : undefined;
    if (value?.references) return this.weights.keep(value);
    const byteLength = byteLengthOf(literal);
    value = isPacked ? this.weights.allocate("uint8", [byteLength]) : this.weights.allocate(element as DType, shape);
    const buffer = evaluate(value);
    await blob.stream((part, position) => buffer.write(part, position));
    if (!place || !this.#loaded.has(place)) this.weights.fileBytes += byteLength;
    if (place) this.#loaded.set(place, value);
    return value;
  }

  #fromNumbers(dtype: DType, literal: Literal, data: number[]): Item {
    const known = new Known(dtype, literal.shape, data);
    if (data.length <= 1 || (!isFloat(dtype) && data.length <= MAX_KNOWN_FLOATS)) return known;
    const value = this.weights.allocate(dtype, literal.shape);
    evaluate(value).write(encode("A constant", { elements: data, shape: literal.shape, dtype: "float32" }, dtype));
    known.resident = value;
    return isKnown(dtype, literal) ? known : value;
  }
}

function isKnown(dtype: DType, { shape }: Literal): boolean {
  return ["int32", "int16", "uint16"].includes(dtype) ? isSmall(shape) : sizeOf(shape) <= MAX_KNOWN_FLOATS;
}
