import type { Device } from "../../device/device.js";

/**
 * How a shader divides its work. A GPU wants many threads that each do little, and cooperate through threadgroup
 * memory. A CPU wants few threads with long inner loops to vectorise, and no barriers.
 */
export type Style = "cooperative" | "serial";

let forced: Style | undefined;

export function ownStyleOf(device: Device): Style {
  return device.backend === "cpu" ? "serial" : "cooperative";
}

export function styleOf(device: Device): Style {
  return forced ?? ownStyleOf(device);
}

/** Either style is right on any device, so a machine with no GPU can test both. The other one uses no routines. */
export function forceStyle(style: Style | undefined): void {
  forced = style;
}
