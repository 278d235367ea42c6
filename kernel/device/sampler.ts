import { refuseHabits } from "./habits.js";
import { checkChoice, checkFlag, checkOptions } from "../base/validate.js";

// In the order of the enums in native/metal_stdlib/texture.h.
const filters = ["nearest", "linear"] as const;
const addressModes = ["clampToEdge", "clampToZero", "repeat", "mirrorRepeat"] as const;

export type SamplerFilter = (typeof filters)[number];
export type SamplerAddressMode = (typeof addressModes)[number];

export interface SamplerOptions {
  /** Whether to take the nearest pixel, or to blend those around. */
  readonly filter?: SamplerFilter;
  /** What lies outside the texture: one mode, or one for each axis. "clampToEdge" by default. */
  readonly addressMode?: SamplerAddressMode | readonly SamplerAddressMode[];
  /** Whether coordinates run from 0 to 1 (the default) or count pixels. */
  readonly normalizedCoordinates?: boolean;
}

/** The value of a shader's `sampler` parameter. */
export class Sampler {
  /** Whether it takes the nearest pixel, or blends those around. */
  readonly filter: SamplerFilter;
  /** What lies outside the texture, along each axis. */
  readonly addressMode: readonly SamplerAddressMode[];
  /** Whether coordinates run from 0 to 1, or count pixels. */
  readonly normalizedCoordinates: boolean;

  /** @internal */
  constructor(options: SamplerOptions) {
    checkOptions("device.sampler", options, ["filter", "addressMode", "normalizedCoordinates"]);
    const { filter = "nearest", addressMode = "clampToEdge", normalizedCoordinates = true } = options;
    this.filter = checkChoice("device.sampler", "filter", filter, filters);
    if (Array.isArray(addressMode) && (addressMode.length < 1 || addressMode.length > 3))
      throw new RangeError(`A sampler's addressMode takes one to three modes, not ${addressMode.length}.`);
    this.addressMode = [0, 1, 2].map((axis) =>
      checkChoice(
        "device.sampler",
        "addressMode",
        Array.isArray(addressMode) ? (addressMode[axis] ?? "clampToEdge") : addressMode,
        addressModes,
      ),
    );
    this.normalizedCoordinates = checkFlag("device.sampler", "normalizedCoordinates", normalizedCoordinates);
    Object.freeze(this.addressMode);
    Object.freeze(this);
  }

  /** @internal The inverse of `words`. */
  static fromWords([inPixels, filter, ...modes]: readonly number[]): Sampler {
    const addressMode = modes.map((mode) => addressModes[mode]);
    return new Sampler({ filter: filters[filter], addressMode, normalizedCoordinates: !inPixels });
  }

  /** @internal The fields of the shader's struct. */
  get words(): number[] {
    return [
      Number(!this.normalizedCoordinates),
      filters.indexOf(this.filter),
      ...this.addressMode.map((mode) => addressModes.indexOf(mode)),
    ];
  }
}

refuseHabits(Sampler);
