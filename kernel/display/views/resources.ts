// Devices, and what they make.

import { inspect } from "node:util";
import type { Buffer } from "../../device/buffer.js";
import { byteCount } from "../../base/describe.js";
import type { Device } from "../../device/device.js";
import type { Kernel } from "../../device/kernel.js";
import type { Library } from "../../device/library.js";
import type { Texture } from "../../device/texture.js";
import { formatCount, formatNumber } from "../../base/numbers.js";
import { bold, card, chip, code, escape, FAINT, FONT, image, note, tag } from "../core/html.js";
import { pixelsOfTexture, thumbnail } from "../charts/pixels.js";
import { table } from "../core/table.js";
import { formatBytes } from "../core/units.js";

const WORDS_SHOWN = 8;
const KERNELS_SHOWN = 50;

const faint = (text: string): string => tag("span", FAINT, escape(text));

const DEVICE_FACTS: Record<string, (device: Device) => string> = {
  memory: (device) =>
    `${byteCount(device.recommendedMaxWorkingSetSize)}, ${device.hasUnifiedMemory ? "unified" : "its own"}`,
  "in use": (device) => formatBytes(device.allocatedSize),
  "largest buffer": (device) => byteCount(device.maxBufferLength),
  "threads in a threadgroup": (device) => formatCount(device.maxThreadsPerThreadgroup),
  "threadgroup memory": (device) => `${device.maxThreadgroupMemoryLength / 1024} KiB`,
};

export function drawDevices(devices: readonly Device[]): Record<string, string> {
  const rows = devices.map((device) => [
    `${bold(device.name)} ${chip(device.backend)}`,
    ...Object.values(DEVICE_FACTS).map((fact) => fact(device)),
  ]);
  return { "text/html": tag("div", FONT, table(["device", ...Object.keys(DEVICE_FACTS)], rows, "lrrrrr")) };
}

/** A buffer has no element type, so its first words are read in the likeliest ways. */
export function drawBuffer(buffer: Buffer): Record<string, string> | undefined {
  if (buffer.disposed) return undefined;
  const { byteLength, storage, device } = buffer;
  const bytes = buffer.read(Uint8Array, { byteLength: Math.min(byteLength, 4 * WORDS_SHOWN) });
  const view = new DataView(bytes.buffer);
  const offsets = Array.from({ length: Math.ceil(bytes.length / 4) }, (_, word) => 4 * word);
  const readings: Record<string, (at: number) => string> = {
    float: (at) => formatNumber(view.getFloat32(at, true), 5),
    int: (at) => String(view.getInt32(at, true)),
    bytes: (at) => Array.from(bytes.subarray(at, at + 4), (byte) => byte.toString(16).padStart(2, "0")).join(""),
  };
  const rows = Object.entries(readings).map(([name, read]) => [
    faint(name),
    ...offsets.map((at) => (name === "bytes" || at + 4 <= bytes.length ? code(read(at)) : "")),
  ]);
  const words = table(["offset", ...offsets.map(String)], rows, "l".padEnd(WORDS_SHOWN + 1, "r"));
  const rest = byteLength > bytes.length ? note(`… and ${formatCount(byteLength - bytes.length)} more bytes`) : "";
  const heading = [bold("Buffer"), chip(device.backend), faint(`${formatCount(byteLength)} bytes, ${storage}`)];
  return { "text/html": card(heading, byteLength > 0 ? words + rest : "") };
}

export function drawTexture(texture: Texture): Record<string, string> | undefined {
  if (texture.buffer.disposed) return undefined;
  const { width, height, depth, arrayLength, format, textureType, device, buffer } = texture;
  const { picture, remark } = thumbnail(pixelsOfTexture(texture), inspect(texture));
  const slices = depth * arrayLength;
  const heading = [
    bold(`Texture ${width} × ${height}${slices > 1 ? ` × ${slices}` : ""}`),
    chip(device.backend),
    faint(`${textureType}, ${format}, ${formatBytes(buffer.byteLength)}`),
  ];
  const shown = image({ ...picture, height: height === 1 ? 24 : picture.height });
  const notes = [slices > 1 ? "The first slice." : "", remark].filter(Boolean);
  return {
    "text/html": card(heading, shown + notes.map(note).join("")),
    "text/plain": `${inspect(texture)}\n${remark}`.trim(),
  };
}

const TAKES = {
  texture: "a Texture",
  sampler: "a Sampler",
  threadgroup: "{ bytes }",
  pointer: "a Tensor or a Buffer",
  value: "a number, an array, an object or a Buffer",
};

export function drawKernel({ name, device, parameters }: Kernel): Record<string, string> {
  const rows = parameters.map(({ name, type, kind, index }) => [
    code(name),
    code(type),
    faint(`${kind}(${index})`),
    TAKES[kind !== "buffer" ? kind : /^constant\b[^*]*$/.test(type) ? "value" : "pointer"],
  ]);
  const heading = [bold(`kernel ${name}`), chip(device.backend)];
  return { "text/html": card(heading, table(["parameter", "type", "binding", "takes"], rows)) };
}

export function drawLibrary(library: Library): Record<string, string> {
  const names = library.functionNames;
  const rows = names.slice(0, KERNELS_SHOWN).map((name) => {
    const { parameters } = library.unbuilt(name);
    return [code(name), code(parameters.map(({ type, name }) => `${type} ${name}`).join(", "))];
  });
  const rest = names.length > rows.length ? note(`… and ${names.length - rows.length} more`) : "";
  return {
    "text/html": card([bold("Library"), chip(library.device.backend)], table(["kernel", "parameters"], rows) + rest),
  };
}
