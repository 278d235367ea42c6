// Whether a tensor's elements lie as a pointer's type would have them.
import type { BufferParameter } from "../msl/reflect/parameters.js";
import { type DataType, scalarOf } from "../msl/reflect/types.js";
import type { Bindable } from "./bindable.js";
import { scalarCount } from "./packing.js";

function unpackedTriple(type: DataType): DataType | undefined {
  if (type.kind === "struct") return type.fields.map((field) => unpackedTriple(field.type)).find(Boolean);
  if (type.kind === "vector") return type.size > type.length * type.element.size ? type : undefined;
  return type.kind === "scalar" ? undefined : unpackedTriple(type.element);
}

/** A `float3` takes the room of four floats, and a tensor has no such gaps. */
function checkPadding(what: string, type: string, data: DataType, { shape }: Bindable): void {
  const [used, room] = [scalarCount(data), data.size / scalarOf(data)!.size];
  const triple = used < room && unpackedTriple(data);
  if (!triple) return;
  const rows = shape.map((_, axis) => shape.slice(axis).reduce((product, length) => product * length));
  const fits = (count: number): boolean => (shape.length === 1 ? rows[0] % count === 0 : rows.includes(count));
  if (!fits(used) || fits(room)) return;
  const packed = `packed_${triple.name}`;
  const declared =
    data === triple
      ? `Declare the parameter with ${packed}`
      : data.kind === "matrix"
        ? `Declare the parameter with ${packed}, one for each column`
        : `Use ${packed} in place of ${triple.name} in ${data.name}`;
  const padding = shape.map((_, axis) => (axis === shape.length - 1 ? "[0, 1]" : "[0, 0]")).join(", ");
  const padded = data.kind !== "struct" && shape.at(-1) === 3 ? `, or pad the tensor with .pad([${padding}])` : "";
  throw new TypeError(
    `${what} (${type}) cannot take a tensor of shape [${shape.join(", ")}]: a ${data.name} takes ${data.size} bytes, ` +
      `the room of ${room} numbers, and the tensor has ${used} for each. ${declared}${padded}.`,
  );
}

export function checkTensor(what: string, { data, type }: BufferParameter, value: Bindable): void {
  const dtype = data && scalarOf(data)?.dtype;
  if (!dtype) return;
  if (dtype === value.dtype || (value.dtype === "bool" && dtype === "uint8"))
    return checkPadding(what, type, data, value);
  if (value.dtype === "complex64") {
    if (data.name.endsWith("float2")) return;
    throw new TypeError(`${what} (${type}) does not take complex numbers. Declare it as float2, or pass real().`);
  }
  throw new TypeError(
    `${what} (${type}) needs a ${dtype} tensor, not ${value.dtype}. Convert it with .astype("${dtype}").`,
  );
}
