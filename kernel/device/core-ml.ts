// Apple's Core ML, as the metal back end offers it. Everything here is plain data on the host.

export type ComputeUnits = "all" | "cpuOnly" | "cpuAndGPU" | "cpuAndNeuralEngine";
export type ArrayDType = "float16" | "float32" | "float64" | "int8" | "int32";
export type PixelType = "bgra" | "argb" | "gray" | "grayHalf";
export type Label = string | number;

/** Row-major, with no gaps. */
export interface ArrayInput {
  readonly type: "multiArray";
  readonly dtype: ArrayDType;
  readonly shape: readonly number[];
  readonly bytes: Uint8Array;
}

/** Its strides count elements, and may leave gaps. */
export interface ArrayOutput extends Omit<ArrayInput, "bytes"> {
  readonly strides: readonly number[];
  readonly data: ArrayBuffer;
}

interface Image {
  readonly type: "image";
  readonly format: PixelType;
  readonly width: number;
  readonly height: number;
}

type Small =
  | { readonly type: "double" | "int64" | "string"; readonly value: Label }
  | { readonly type: "sequence"; readonly labels: readonly Label[] }
  | { readonly type: "dictionary"; readonly labels: readonly Label[]; readonly numbers: readonly number[] };

export type FeatureInput = ArrayInput | (Image & { readonly bytes: Uint8Array }) | (Small & { readonly dtype: string });
/** An image's rows share its data equally, and may end in padding. */
export type FeatureOutput = ArrayOutput | (Image & { readonly data: ArrayBuffer }) | Small;

export interface FeatureDescription {
  readonly name: string;
  readonly type: FeatureOutput["type"];
  readonly optional: boolean;
  /** Of an array's elements, a sequence's labels or a dictionary's keys. */
  readonly dtype?: ArrayDType | "int64" | "string";
  readonly format?: PixelType;
  /** An image's is [height, width]. */
  readonly shape?: readonly number[];
  readonly shapes?: readonly (readonly number[])[];
  readonly ranges?: readonly (readonly [least: number, count: number])[];
}

/** Text that a model lacks is empty. */
export interface ModelDescription {
  readonly inputs: readonly FeatureDescription[];
  readonly outputs: readonly FeatureDescription[];
  readonly metadata: Readonly<Record<"description" | "version" | "author" | "license", string>> & {
    readonly userDefined: readonly { readonly key: string; readonly value: string }[];
  };
  readonly predictedFeatureName: string;
  readonly predictedProbabilitiesName: string;
}

/** A model on disk. */
export interface ModelFiles {
  readonly kind: "mlmodel" | "mlpackage" | "mlmodelc";
  readonly path: string;
  /** The real path of each file, by its path within the model. A .mlmodel's one file is "". */
  readonly files: ReadonlyMap<string, string>;
}

export interface CoreMLState {
  read(name: string): ArrayOutput;
  write(name: string, value: ArrayInput): void;
  dispose(): void;
}

/** Each call waits for its result, and can be interrupted. */
export interface CoreMLModel {
  describe(): ModelDescription;
  /** Gives the named outputs in order; undefined for one that the model left out. */
  predict(
    inputs: readonly { readonly name: string; readonly value: FeatureInput }[],
    outputs: readonly string[],
    state?: CoreMLState,
  ): (FeatureOutput | undefined)[];
  /** Of zeros. */
  newState(): CoreMLState;
  dispose(): void;
}

export interface CoreML {
  /** Compiles the model, unless these very files have been compiled before. */
  load(model: ModelFiles, computeUnits: ComputeUnits, functionName: string | undefined): Promise<CoreMLModel>;
}
