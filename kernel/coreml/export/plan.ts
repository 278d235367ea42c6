// What is to be exported, once the options have been checked.

import type { Device } from "../../device/device.js";
import type { DType } from "../../graph/dtype.js";
import type { Shape } from "../../graph/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { ColorSpace, Metadata } from "../format/description.js";
import type { Float, WeightFormat } from "./constants.js";

/** The lengths that one or more axes may have. The model is tried only at `least` plus multiples of `step`. */
export interface Range {
  readonly least: number;
  readonly most: number;
  readonly step: number;
}

export type Lengths = ReadonlyMap<Range, number>;

export interface Input {
  readonly name: string;
  readonly device: Device;
  readonly dtype: DType;
  /** The default. */
  readonly shape: Shape;
  /** For each axis that is flexible. */
  readonly ranges: readonly (Range | undefined)[];
  /** The model gets pixel × scale + bias, for each channel. */
  readonly image?: {
    readonly colorSpace: ColorSpace;
    readonly scale: readonly number[];
    readonly bias: readonly number[];
  };
  readonly isState?: boolean;
}

export type Labels = readonly string[] | readonly number[];

export interface Plan {
  readonly inputs: readonly Input[];
  /** Gives the outputs, and the new states, by name. */
  call(inputs: readonly Tensor[]): ReadonlyMap<string, Tensor>;
  /** The lengths at which to trace it. */
  readonly probes: readonly Lengths[];
  readonly precision: Float;
  /** By default, float outputs have the type that the model gives. */
  readonly outputType?: Float;
  readonly weights?: WeightFormat;
  /** With these, the first output holds their probabilities. */
  readonly labels?: Labels;
  readonly metadata: Metadata;
  /** Other files for the package's folder. */
  readonly files?: ReadonlyMap<string, Uint8Array>;
}

/** Steps into each range that have no simple relation among them, so that no wrong formula fits them all. */
const PROBES = [
  [5, 9, 14, 3, 22],
  [12, 2, 27, 19, 6],
  [17, 24, 4, 11, 35],
  [8, 39, 21, 30, 1],
];

/** A length of 1 is left out where there are others, since operations take short cuts there. The last has the longest. */
export function probesOf(ranges: readonly Range[]): Lengths[] {
  if (ranges.length === 0) return [new Map()];
  return Array.from({ length: PROBES[0].length + 1 }, (_, probe) => {
    const lengths = ranges.map((range, at): [Range, number] => {
      const { least, most, step } = range;
      const last = Math.floor((most - least) / step);
      const first = least === 1 && last > 1 ? 1 : 0;
      const steps = PROBES[at % PROBES.length][probe] + probe * Math.floor(at / PROBES.length);
      return [range, least + step * (probe < PROBES[0].length ? first + (steps % (last + 1 - first)) : last)];
    });
    return new Map(lengths);
  });
}
