// An ML program as its file states it, whether that was protobuf or text.

import type { DType } from "../../graph/dtype.js";
import { MAX_RANK, sizeOf, type Shape } from "../../graph/shape.js";

export type PackedType = "int4" | "uint1" | "uint2" | "uint3" | "uint4" | "uint6";
export type ElementType = DType | PackedType | "float64" | "string";

/** Each type's name in MIL text, and its numbers in the protobuf and in a weight file. */
export const ELEMENT_TYPES: readonly { type: ElementType; bits: number; text: string; proto: number; blob?: number }[] =
  [
    { type: "bool", bits: 8, text: "bool", proto: 1 },
    { type: "string", bits: 0, text: "string", proto: 2 },
    { type: "float16", bits: 16, text: "fp16", proto: 10, blob: 1 },
    { type: "float32", bits: 32, text: "fp32", proto: 11, blob: 2 },
    { type: "float64", bits: 64, text: "fp64", proto: 12 },
    { type: "bfloat16", bits: 16, text: "bf16", proto: 13, blob: 5 },
    { type: "int8", bits: 8, text: "int8", proto: 21, blob: 4 },
    { type: "int16", bits: 16, text: "int16", proto: 22, blob: 6 },
    { type: "int32", bits: 32, text: "int32", proto: 23, blob: 14 },
    { type: "int64", bits: 64, text: "int64", proto: 24 },
    { type: "int4", bits: 4, text: "int4", proto: 25, blob: 8 },
    { type: "uint8", bits: 8, text: "uint8", proto: 31, blob: 3 },
    { type: "uint16", bits: 16, text: "uint16", proto: 32, blob: 7 },
    { type: "uint32", bits: 32, text: "uint32", proto: 33, blob: 15 },
    { type: "uint64", bits: 64, text: "uint64", proto: 34 },
    { type: "uint4", bits: 4, text: "uint4", proto: 35, blob: 11 },
    { type: "uint2", bits: 2, text: "uint2", proto: 36, blob: 10 },
    { type: "uint1", bits: 1, text: "uint1", proto: 37, blob: 9 },
    { type: "uint6", bits: 6, text: "uint6", proto: 38, blob: 13 },
    { type: "uint3", bits: 3, text: "uint3", proto: 39, blob: 12 },
  ];

export function traitsOf(type: ElementType): (typeof ELEMENT_TYPES)[number] {
  return ELEMENT_TYPES.find((traits) => traits.type === type)!;
}

export interface ValueType {
  readonly kind: "tensor" | "state" | "list" | "other";
  /** Of a tensor, or of what a state or a list holds. */
  readonly element?: ElementType;
  /** A length that is not fixed is −1. */
  readonly shape?: Shape;
}

export interface Declared {
  readonly name: string;
  readonly type: ValueType;
}

export type Content =
  | { readonly elements: readonly (number | string)[] }
  | { readonly bytes: Uint8Array }
  | { readonly file: string; readonly offset: number };

export interface Literal {
  readonly element: ElementType;
  readonly shape: Shape;
  readonly content: Content;
}

/** A value's name, or the value itself. */
export type Binding = string | Literal;

export interface Operation {
  readonly type: string;
  /** Its attributes too, but for its name: older opsets put there what newer ones take as inputs. */
  readonly inputs: ReadonlyMap<string, readonly Binding[]>;
  readonly outputs: readonly Declared[];
  readonly blocks: readonly Block[];
}

export interface Block {
  readonly inputs: readonly Declared[];
  readonly operations: readonly Operation[];
  readonly outputs: readonly string[];
}

/** Its functions, by name. */
export type Program = ReadonlyMap<string, Block>;

export function byteLengthOf({ element, shape }: Literal): number {
  return Math.ceil((sizeOf(shape) * traitsOf(element).bits) / 8);
}

/** Refuses content of another size than its type states, so that no shape can claim more memory than the file holds. */
export function makeLiteral({ element, shape }: ValueType, content: Content): Literal {
  if (!element || !shape || shape.length > MAX_RANK || !shape.every((n) => Number.isSafeInteger(n) && n >= 0)) {
    throw new Error("a constant has no fixed type and shape");
  }
  const literal = { element, shape, content };
  const what = `a constant of ${element} [${shape.join(", ")}]`;
  if ("elements" in content) {
    const { elements } = content;
    if (elements.length !== sizeOf(shape)) throw new Error(`${what} has ${elements.length} elements`);
    if (elements.some((x) => (typeof x === "string") !== (element === "string"))) {
      throw new Error(`${what} has elements of another type`);
    }
  } else if (element === "string") {
    throw new Error(`${what} holds no text`);
  } else if ("bytes" in content && content.bytes.length !== byteLengthOf(literal)) {
    throw new Error(`${what} has ${content.bytes.length} bytes, not ${byteLengthOf(literal)}`);
  }
  return literal;
}
