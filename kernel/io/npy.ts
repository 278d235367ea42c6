// NumPy's .npy format: https://numpy.org/doc/stable/reference/generated/numpy.lib.format.html

import type { DType } from "../graph/dtype.js";
import { checkShape, formatShape, type Shape } from "../graph/shape.js";
import { byteLengthOf, type StoredTensor, type Source } from "./entry.js";

export const NPY_MAGIC = "\x93NUMPY";
const MAX_HEADER_BYTES = 1 << 20;

const DTYPE_BY_CODE = new Map<string, StoredTensor["dtype"]>([
  ["f2", "float16"],
  ["f4", "float32"],
  ["f8", "float64"],
  ["c8", "complex64"],
  ["c16", "complex128"],
  ["i1", "int8"],
  ["i2", "int16"],
  ["i4", "int32"],
  ["i8", "int64"],
  ["u1", "uint8"],
  ["u2", "uint16"],
  ["u4", "uint32"],
  ["u8", "uint64"],
  ["b1", "bool"],
]);

const OTHER_KINDS: Record<string, string> = {
  c: "extended-precision complex numbers",
  f: "extended-precision floats",
  O: "pickled Python objects",
  U: "strings",
  S: "strings",
  M: "dates",
  m: "durations",
  V: "raw bytes, which is how NumPy saves bfloat16; .safetensors keeps that dtype",
};

/** Reads the source in order, up to the elements. */
export async function readNpyHeader(source: Source): Promise<StoredTensor> {
  const prefix = await source.read(0, 8, "the header");
  if (!prefix.toString("latin1").startsWith(NPY_MAGIC)) throw source.fault("it is not a .npy file");
  const version = prefix[6];
  if (version < 1 || version > 3) throw source.fault(`it is version ${version} of .npy, and only 1 to 3 are known`);
  const start = version === 1 ? 10 : 12;
  const length = (await source.read(8, start - 8, "the header")).readUIntLE(0, start - 8);
  if (length > MAX_HEADER_BYTES) throw source.fault(`its header claims ${length} bytes, past the limit of 1 MiB`);
  const header = (await source.read(start, length, "the header")).toString("latin1");

  if (/['"]descr['"]\s*:\s*\[/.test(header)) throw source.fault("it holds records; save each field as its own array");
  const descr = /['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]{1,32})['"]/.exec(header);
  const order = /['"]fortran_order['"]\s*:\s*(True|False)/.exec(header);
  // Python 2 wrote an L after a long integer.
  const lengths = /['"]shape['"]\s*:\s*\(([\dL, ]{0,1000})\)/.exec(header);
  if (!descr || !order || !lengths)
    throw source.fault("its header is damaged: no valid descr, fortran_order and shape");
  const dtype = DTYPE_BY_CODE.get(descr[2]);
  if (!dtype) throw source.fault(`its dtype, ${descr[2]}, is ${OTHER_KINDS[descr[2][0]] ?? "unknown"}`);

  const shape = lengths[1].match(/\d+/g)?.map(Number) ?? [];
  const entry = {
    dtype,
    shape,
    byteOffset: start + length,
    bigEndian: descr[1] === ">",
    columnMajor: order[1] === "True",
  };
  source.need(entry.byteOffset + byteLengthOf(entry), `the ${dtype} ${formatShape(shape)} array`);
  checkShape(`Cannot load ${source.name}`, shape);
  return entry;
}

/**
 * Calling np.save again on an open file appends an array; like np.load, we read the first. Anything else left over
 * means that the bytes have shifted, as when a transfer rewrites line ends.
 */
export async function checkNpyEnd(source: Source, entry: StoredTensor): Promise<void> {
  const end = entry.byteOffset + byteLengthOf(entry);
  const next = await source.read(end, Math.min(NPY_MAGIC.length, source.size - end), "the next array");
  if (next.length > 0 && next.toString("latin1") !== NPY_MAGIC) {
    throw source.fault(`it is damaged, or its header is wrong: the array ends at byte ${end} of ${source.size}`);
  }
}

export function npyHeader(dtype: DType, shape: Shape): Buffer {
  const code = [...DTYPE_BY_CODE].find(([, name]) => name === dtype)?.[0];
  if (!code) throw new TypeError(`save: .npy has no ${dtype}. Use .safetensors, or astype("float32").`);
  const tuple = shape.length === 1 ? `${shape[0]},` : shape.join(", ");
  const text = `{'descr': '${code.endsWith("1") ? "|" : "<"}${code}', 'fortran_order': False, 'shape': (${tuple}), }`;
  const padded = `${text.padEnd(Math.ceil((text.length + 11) / 64) * 64 - 11)}\n`;
  const header = Buffer.from(`${NPY_MAGIC}\x01\x00\x00\x00${padded}`, "latin1");
  header.writeUInt16LE(padded.length, 8);
  return header;
}
