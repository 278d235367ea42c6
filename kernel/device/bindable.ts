import { bind } from "../base/symbols.js";
import type { Buffer } from "./buffer.js";
import type { Device } from "./device.js";

export { bind };

export interface Binding {
  readonly device: Device;
  /** The shader may write: the value must first stop sharing its storage with any other. */
  readonly writes: boolean;
}

/** A value from a higher layer, such as a tensor, that a shader's pointer can take. */
export interface Bindable {
  /** The element type, by its tensor name, such as "float32". */
  readonly dtype: string;
  /** The length of each axis. */
  readonly shape: readonly number[];
  /** Where its elements are. */
  readonly device: Device;
  /** Gives the buffer that holds exactly this value's elements, row-major. */
  [bind](binding: Binding): Buffer;
}

export function isBindable(value: unknown): value is Bindable {
  return typeof value === "object" && value !== null && bind in value;
}
