// The safetensors format: https://github.com/huggingface/safetensors#format

import { quote } from "../base/validate.js";
import type { DType } from "../graph/dtype.js";
import { checkShape, formatShape, type Shape } from "../graph/shape.js";
import { byteLengthOf, type StoredTensor, type Source } from "./entry.js";

/** The reference implementation's limit. */
const MAX_HEADER_BYTES = 100_000_000;

const DTYPE_BY_CODE = new Map<unknown, StoredTensor["dtype"]>([
  ["F64", "float64"],
  ["F32", "float32"],
  ["F16", "float16"],
  ["BF16", "bfloat16"],
  ["C64", "complex64"],
  ["I8", "int8"],
  ["I16", "int16"],
  ["I32", "int32"],
  ["I64", "int64"],
  ["U8", "uint8"],
  ["U16", "uint16"],
  ["U32", "uint32"],
  ["U64", "uint64"],
  ["BOOL", "bool"],
]);

interface Described {
  readonly dtype?: unknown;
  readonly shape?: unknown;
  readonly data_offsets?: unknown;
}

async function readJson(source: Source): Promise<[Record<string, Described | null>, number]> {
  const length = Number((await source.read(0, 8, "the header's length")).readBigUInt64LE());
  if (length > MAX_HEADER_BYTES) throw source.fault(`its header claims ${length} bytes, past the limit of 100 MB`);
  const text = (await source.read(8, length, "the header")).toString("utf8");
  try {
    return [JSON.parse(text), 8 + length];
  } catch (error) {
    throw source.fault(`its header is not JSON (${(error as Error).message})`);
  }
}

export interface SafetensorsHeader {
  readonly entries: Map<string, StoredTensor>;
  readonly metadata: Readonly<Record<string, unknown>>;
}

/** The entries called `names`, or all of them. The layout of the whole file is checked either way. */
export async function readSafetensorsHeader(source: Source, names?: readonly string[]): Promise<SafetensorsHeader> {
  const [header, dataStart] = await readJson(source);
  const spans = new Map<string, [number, number]>();
  for (const [name, described] of Object.entries(header)) {
    if (name === "__metadata__") continue;
    const span = described?.data_offsets;
    if (!Array.isArray(span) || span.length !== 2 || !span.every(Number.isSafeInteger) || span[0] > span[1]) {
      throw source.fault(`its header gives ${quote(name)} the data_offsets ${quote(span)}`);
    }
    spans.set(name, [dataStart + span[0], dataStart + span[1]]);
  }

  // The format allows no gap or overlap, which also stops a small file from claiming a great deal of memory.
  let end = dataStart;
  for (const [name, span] of [...spans].sort(([, a], [, b]) => a[0] - b[0] || a[1] - b[1])) {
    if (span[0] !== end) throw source.fault(`its header is wrong: ${quote(name)} overlaps a tensor, or leaves a gap`);
    end = span[1];
    source.need(end, quote(name));
  }
  if (end < source.size) {
    throw source.fault(`it is damaged, or its header is wrong: the tensors end at byte ${end} of ${source.size}`);
  }

  const entries = new Map<string, StoredTensor>();
  for (const name of names ?? spans.keys()) {
    const span = spans.get(name);
    if (!span) throw source.fault(`it has no tensor ${quote(name)}; it has ${quote([...spans.keys()])}`);
    const described = header[name]!;
    const dtype = DTYPE_BY_CODE.get(described.dtype);
    if (!dtype) throw source.fault(`${quote(name)} has the unsupported dtype ${quote(described.dtype)}`);
    const shape = checkShape(`Cannot load ${quote(name)} from ${source.name}`, described.shape);
    const entry = { dtype, shape, byteOffset: span[0] };
    if (byteLengthOf(entry) !== span[1] - span[0]) {
      const needs = `${dtype} ${formatShape(shape)} takes ${byteLengthOf(entry)} bytes`;
      throw source.fault(`its header is wrong: ${needs}, but ${quote(name)} has ${span[1] - span[0]}`);
    }
    entries.set(name, entry);
  }
  return { entries, metadata: { ...header.__metadata__ } };
}

/** The header for tensors whose data follows in this order. */
export function safetensorsHeader(
  tensors: [string, { dtype: DType; shape: Shape; byteLength: number }][],
  metadata?: Readonly<Record<string, string>>,
): Buffer {
  let end = 0;
  const described = tensors.map(([name, { dtype, shape, byteLength }]) => {
    if (name === "__metadata__") throw new TypeError('save: the name "__metadata__" is reserved in .safetensors.');
    const code = [...DTYPE_BY_CODE].find(([, known]) => known === dtype)![0];
    return [name, { dtype: code, shape, data_offsets: [end, (end += byteLength)] }];
  });
  const json = JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(described) });
  const length = Math.ceil(Buffer.byteLength(json) / 8) * 8;
  if (length > MAX_HEADER_BYTES)
    throw new RangeError(`save: the header would take ${length} bytes, past the limit of 100 MB.`);
  const header = Buffer.alloc(8 + length, " ");
  header.writeBigUInt64LE(BigInt(length));
  header.write(json, 8);
  return header;
}
