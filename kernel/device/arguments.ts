// Checks a dispatch's arguments against the kernel's parameters, and lays them out.
import type { ArgumentForm, ArgumentLayout } from "../msl/argument-layout.js";
import { componentTypes } from "../msl/pixel-formats.js";
import type { ArgumentParameter, BufferParameter, TextureParameter } from "../msl/reflect/parameters.js";
import { alignUp } from "../msl/reflect/types.js";
import type { Memory } from "./backend.js";
import { type Bindable, bind, isBindable } from "./bindable.js";
import { Buffer } from "./buffer.js";
import { BufferOffset } from "./buffer-offset.js";
import { describe } from "../base/describe.js";
import type { Device } from "./device.js";
import { tailOf } from "./memory-tail.js";
import { pack } from "./packing.js";
import { Sampler } from "./sampler.js";
import { checkTensor } from "./tensor-arguments.js";
import { Texture, type TextureType } from "./texture.js";
import { checkInteger, checkOptions, isBytes } from "../base/validate.js";

/** A kernel's arguments, by the names of its parameters or by their indices. */
export type Arguments = Readonly<Record<string, unknown>> | readonly unknown[];

/** A parameter, with the words that name it in errors. */
export interface Slot {
  readonly parameter: ArgumentParameter;
  readonly what: string;
  readonly optional: boolean;
}

const textureShapes: Record<TextureType, readonly string[]> = {
  "1D": ["texture1d", "texture_buffer"],
  "1DArray": ["texture1d_array"],
  "2D": ["texture2d"],
  "2DArray": ["texture2d_array"],
  "3D": ["texture3d"],
};

function checkDevice(what: string, value: { readonly device: Device }, device: Device): void {
  if (value.device === device) return;
  const remedy = isBindable(value) ? ` Move it with .to("${device.backend}").` : "";
  throw new TypeError(
    `${what} is on ${value.device.backend} (${value.device.name}), but the kernel is on ${device.backend} (${device.name}).${remedy}`,
  );
}

/** On Apple's GPUs, an offset into constant memory is also a multiple of this. */
const constantAlignment = 4;

function checkOffset(what: string, { data, type, isConstant }: BufferParameter, { byteOffset }: BufferOffset): void {
  const alignment = Math.max(data?.alignment ?? 1, isConstant ? constantAlignment : 1);
  if (byteOffset % alignment === 0) return;
  const hint = data && data.size > 1 ? ` The offset counts bytes: element i is at i * ${data.size}.` : "";
  throw new RangeError(
    `${what} (${type}) needs an offset that is a multiple of ${alignment} bytes, not ${byteOffset}.${hint}`,
  );
}

function adviceFor({ data }: BufferParameter, value: unknown): string {
  if (isBytes(value)) return " Copy it to the device with device.buffer(data).";
  if (value instanceof Texture) return " Copy its pixels with tensor(texture).";
  if (!data || !Array.isArray(value)) return "";
  if (data.kind === "scalar") return ` Copy it to the device with tensor(array, { dtype: "${data.dtype}" }).`;
  return ` Copy it to the device with device.buffer(kernel.type("${data.name}").pack(array)).`;
}

function bufferForm(what: string, parameter: BufferParameter, value: unknown, device: Device): ArgumentForm {
  const { data, type, isPointer, writes, isConstant } = parameter;
  if (value instanceof Buffer || value instanceof BufferOffset || isBindable(value)) {
    checkDevice(what, value, device);
    if (value instanceof BufferOffset) checkOffset(what, parameter, value);
    else if (isBindable(value)) checkTensor(what, parameter, value);
    return "buffer";
  }
  if (!isPointer && !writes && data) return "value";
  const cause = !data && !writes && (isConstant || !isPointer) ? " (Metalbook cannot work out this type's layout)" : "";
  const values = isConstant && data ? `, or its ${data.kind === "struct" ? "objects" : "numbers"}` : "";
  throw new TypeError(
    `${what} (${type}) needs a Buffer or a Tensor${values}${cause}, not ${describe(value)}.${adviceFor(parameter, value)}`,
  );
}

function textureForm(
  what: string,
  { shape, component, type }: TextureParameter,
  value: unknown,
  device: Device,
): ArgumentForm {
  if (!(value instanceof Texture)) {
    const remedy = isBindable(value) ? " Copy it into one with device.texture({ data: tensor })." : "";
    throw new TypeError(`${what} (${type}) needs a Texture, not ${describe(value)}.${remedy}`);
  }
  checkDevice(what, value, device);
  const isOneRow = shape === "texture1d" && value.textureType === "2D" && value.height === 1;
  if (!textureShapes[value.textureType].includes(shape) && !isOneRow) {
    throw new TypeError(`${what} (${type}) cannot take a ${value.textureType} texture.`);
  }
  const allowed = componentTypes(value.layout);
  if (component && !allowed.includes(component)) {
    throw new TypeError(
      `${what} (${type}) cannot take a ${value.format} texture, whose pixels are ${allowed.join(" or ")}.`,
    );
  }
  return value.format;
}

/** The form of a parameter that a library is first compiled with, before any argument is known. */
export function likelyForm(parameter: ArgumentParameter): ArgumentForm {
  if (parameter.kind === "buffer")
    return !parameter.isPointer && !parameter.writes && parameter.data && parameter.data.size <= 1024
      ? "value"
      : "buffer";
  if (parameter.kind !== "texture") return "";
  return /^(uint|ushort)$/.test(parameter.component ?? "")
    ? "r32Uint"
    : /^(int|short)$/.test(parameter.component ?? "")
      ? "r32Sint"
      : "rgba8Unorm";
}

export function formOf({ parameter, what, optional }: Slot, value: unknown, device: Device): ArgumentForm {
  if (value === undefined && optional) return likelyForm(parameter);
  if (value === undefined) throw new TypeError(`${what} (${parameter.type}) is missing.`);
  if (parameter.kind === "buffer") return bufferForm(what, parameter, value, device);
  if (parameter.kind === "texture") return textureForm(what, parameter, value, device);
  if (parameter.kind === "sampler" && !(value instanceof Sampler)) {
    throw new TypeError(`${what} needs a sampler from device.sampler(), not ${describe(value)}.`);
  }
  return "";
}

/** Fills in the block of constants, and gives the bytes of threadgroup memory that the arguments ask for. */
export function packConstants(
  slots: readonly Slot[],
  values: readonly unknown[],
  { placements }: ArgumentLayout,
  view: DataView,
): number {
  let threadgroupBytes = 0;
  for (let i = 0; i < placements.length; i++) {
    const { parameter, offset } = placements[i];
    const value = values[i];
    if (offset < 0 || value === undefined) continue;
    const { what } = slots[i];
    if (parameter.kind === "buffer") {
      pack(what, parameter.data!, value, view, offset);
    } else if (parameter.kind === "threadgroup") {
      checkOptions(`${what} (${parameter.type})`, value, ["bytes"]);
      view.setUint32(offset, threadgroupBytes, true);
      // Metal's lengths are multiples of 16.
      threadgroupBytes += alignUp(checkInteger(what, "bytes", (value as { bytes: unknown }).bytes), 16);
    } else {
      const words =
        value instanceof Texture
          ? [value.width, value.height, value.depth * value.arrayLength]
          : (value as Sampler).words;
      words.forEach((word, at) => view.setUint32(offset + 4 * at, word, true));
    }
  }
  return threadgroupBytes;
}

/** The memory of each buffer slot. Binding a tensor may run its pending operations. `bound` gets the buffers. */
export function bindBuffers(
  slots: readonly Slot[],
  values: readonly unknown[],
  { placements }: ArgumentLayout,
  device: Device,
  bound?: Buffer[],
): Memory[] {
  const memories: Memory[] = [];
  // Writers first: a tensor moves to storage of its own before it is written, and may be an input as well.
  for (let pass = 0; pass < 2; pass++) {
    for (let i = 0; i < placements.length; i++) {
      const { parameter, slot } = placements[i];
      if (
        slot < 0 ||
        (parameter.kind !== "buffer" && parameter.kind !== "texture") ||
        parameter.writes !== (pass === 0)
      )
        continue;
      const value = (values[i] ?? device.emptyBuffer) as Buffer | BufferOffset | Texture | Bindable;
      const { writes } = parameter;
      const buffer =
        value instanceof Buffer ? value : isBindable(value) ? value[bind]({ device, writes }) : value.buffer;
      if (bound) bound[slot] = buffer;
      const byteOffset = value instanceof BufferOffset ? value.byteOffset : 0;
      const { byteLength } = (memories[slot] = tailOf(device.driver, buffer.use(slots[i].what, writes), byteOffset));
      if (
        parameter.kind === "buffer" &&
        !parameter.isPointer &&
        values[i] &&
        byteLength < (parameter.data?.size ?? 0)
      ) {
        throw new RangeError(
          `${slots[i].what} (${parameter.type}) needs ${parameter.data!.size} bytes, but its buffer has ${byteLength}${byteOffset > 0 ? " after the offset" : ""}.`,
        );
      }
    }
  }
  return memories;
}
