import { basename } from "node:path";
import { inspect, isDeepStrictEqual, type InspectOptions } from "node:util";
import type { Untyped } from "../base/untyped.js";
import type { Device } from "../device/device.js";
import type { Texture } from "../device/texture.js";
import { checkChoice, checkOptions, quote } from "../base/validate.js";
import { isFloat } from "../graph/dtype.js";
import { unrecorded } from "../graph/graph.js";
import { allowingReads } from "../graph/relay.js";
import { isTracked } from "../graph/tape.js";
import { unrepeatable } from "../graph/tracing.js";
import { scoped, Value } from "../graph/value.js";
import { FITS, type Fit, type Fitted } from "../io/fit.js";
import { astype } from "../ops/elementwise/apply.js";
import { slice } from "../ops/shapes/slice.js";
import { reshape } from "../ops/shapes/views.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { describeType } from "./describe.js";
import { detectionsIn, detectorOf, inPicture, type Detections, type Detector } from "./detector.js";
import type { DiagnoseOptions, Diagnosis } from "./diagnose/diagnosis.js";
import { Judge } from "./diagnose/judge.js";
import { Lockstep } from "./diagnose/lockstep.js";
import { fittedTo } from "./fitting.js";
import type { Description, Feature } from "./format/description.js";
import { fromPlanes } from "./images.js";
import { byName, pictureFor, readInputs, TooLong, type Destination } from "./inputs.js";
import { Placement } from "./placement.js";
import type { ExactLabel, Features, FeatureValue, Precision, Predictor, PredictorOptions } from "./predictor.js";
import { TapedProbabilities } from "./predictor.js";
import { measure, type Profile } from "./profile.js";
import type { Graph } from "./run/graph.js";
import { Known, toValue } from "./run/items.js";
import { DeviceState } from "./state-store.js";
import { State } from "./state.js";
import { countTypes, type Part } from "./structure.js";
import type { Weights } from "./weights.js";
import { firstChanged } from "./whole-numbers.js";

export type Input =
  | TensorLike
  | Texture
  | string
  | readonly string[]
  | Readonly<Record<string, number>>
  | ReadonlyMap<ExactLabel, number>;
export type Inputs = Readonly<Record<string, Input | undefined>>;

/** A Tensor, a number, a string, a sequence, or a record of label to probability. Which one, only the model says. */
export type Outputs = Record<string, Untyped>;

export interface FitOptions {
  /**
   * How a picture of another size meets the model's: "fill" stretches, "cover" crops, "contain" adds bars. Without it,
   * a size that the model does not allow is an error.
   */
  readonly fit?: Fit;
}

export interface PredictOptions extends FitOptions {
  /** Intermediate values to give beside the outputs, from `model.valueNames`. */
  readonly include?: readonly string[];
}

export type Runtime = "apple" | "metalbook";

export interface Parts {
  readonly location: string;
  readonly runtime: Runtime;
  readonly kind: string;
  readonly description: Description;
  readonly functionNames?: readonly string[];
  readonly functionName?: string;
  readonly operations: readonly string[];
  readonly structure?: readonly Part[];
  readonly labels?: readonly ExactLabel[];
  readonly precision?: Precision;
  readonly detector?: Detector;
  readonly predictor: Predictor;
  readonly weights: Weights;
}

const NO_INTERMEDIATES = `Apple's Core ML gives no intermediate values. Load the model with { runtime: "metalbook" }.`;
const READS_NUMBERS = "runs a Core ML model that reads numbers as it goes. Call predict outside it";

/** A stage on the host gives float64, which no tensor holds. Whole numbers that float32 would change come as int64. */
function keepingWhole(array: Known, { dtype }: Partial<Feature>): Known {
  if (dtype === "int32") return array.astype("int32");
  const isWhole = array.dtype === "float32" && array.data.every(Number.isSafeInteger);
  return isWhole && firstChanged(array.data, "float32") !== undefined
    ? new Known("int64", array.shape, array.data)
    : array;
}

/** The state may be left out before the options. */
function stateAndOptions<Options extends object>(
  second: State | Options | undefined,
  third: Options | undefined,
): [State | undefined, Options | undefined] {
  const isOptions = third === undefined && typeof second === "object" && second !== null && !(second instanceof State);
  return isOptions ? [undefined, second] : [second as State | undefined, third];
}

/** A Core ML model, ready to run on one device. */
export class Model {
  /** Its path, or its address on the Hub. */
  readonly location: string;
  /** The last part of its location. */
  readonly name: string;
  /** In Core ML's words: "mlProgram", "neuralNetworkClassifier", "pipelineRegressor" and so on. */
  readonly kind: string;
  /** Its inputs, outputs, states and metadata. */
  readonly description: Description;
  /** Where it runs. */
  readonly device: Device;
  /** Whose code runs it: Apple's Core ML, or Metalbook's own. */
  readonly runtime: Runtime;
  /** An ML program's functions. */
  readonly functionNames: readonly string[];
  /** The function that was loaded. */
  readonly functionName: string | undefined;
  /** The size of its constants, as its files hold them. */
  readonly weightBytes: number;
  /** How many it has of each op, layer or stage, the commonest first. */
  readonly operationCounts: Readonly<Record<string, number>>;
  /** The intermediate values that `predict` can `include`. */
  readonly valueNames: readonly string[];
  /** A classifier's or a detector's classes, in the model's order. */
  readonly labels: readonly ExactLabel[] | undefined;
  /** "float32" if it was loaded so, and otherwise "model". */
  readonly precision: Precision;
  /** @internal */
  readonly structure: readonly Part[];
  #predictor: Predictor | undefined;
  readonly #weights: Weights;
  readonly #detector: Detector | undefined;

  /** @internal */
  constructor(parts: Parts) {
    const { location, runtime, kind, description, functionNames = [], functionName, predictor, weights } = parts;
    this.runtime = runtime;
    this.location = location;
    this.name = basename(location);
    this.kind = kind;
    this.description = description;
    this.device = weights.device;
    this.functionNames = functionNames;
    this.functionName = functionName;
    this.weightBytes = weights.fileBytes;
    this.operationCounts = Object.fromEntries(countTypes(parts.operations));
    this.valueNames = [...new Set(predictor.valueNames)];
    this.labels = parts.labels && Object.freeze([...parts.labels]);
    this.precision = parts.precision ?? "model";
    this.structure = parts.structure ?? [];
    this.#predictor = predictor;
    this.#weights = weights;
    this.#detector = detectorOf(description, parts.detector);
  }

  /** A state of zeros, independent of any other. For a model with no state, it is empty. */
  makeState(): State {
    const { states } = this.description;
    const isApples = this.runtime === "apple" && states.length > 0;
    return new State(this, () =>
      isApples ? this.#live("makeState").newState!() : new DeviceState(this.device, states),
    );
  }

  /** Queues the model, and gives its outputs by name. A model that has state needs one, and changes it. */
  predict(inputs: Inputs, state?: State, options?: PredictOptions): Outputs;
  predict(inputs: Inputs, options: PredictOptions): Outputs;
  /** Predicts for each row in turn, and gives the outputs of each. */
  predict(rows: readonly Inputs[], state?: State, options?: PredictOptions): Outputs[];
  predict(rows: readonly Inputs[], options: PredictOptions): Outputs[];
  predict(inputs: Inputs | readonly Inputs[], second?: State | PredictOptions, third?: PredictOptions): Outputs {
    const [state, options = {}] = stateAndOptions(second, third);
    checkOptions("predict", options, ["include", "fit"]);
    const fit = this.#fitOf("predict", options);
    const { include = [] } = options;
    const unknown = Array.isArray(include) ? include.filter((name) => !this.valueNames.includes(name)) : [include];
    if (unknown.length > 0 && this.runtime === "apple") {
      throw new RangeError(`predict: ${NO_INTERMEDIATES}`);
    }
    if (unknown.length > 0) {
      throw new RangeError(
        `predict: include takes a list of names from model.valueNames, and ${quote(unknown[0])} is not one.`,
      );
    }
    const wanted = [...include.map((name) => ({ name })), ...this.description.outputs];
    const predict = (operation: string, row: Inputs): Outputs => {
      const found = this.#predict(operation, row, fit, state, include);
      const results =
        fit && this.#detector ? inPicture(this.#detector, found, this.#fitted(operation, row, fit)) : found;
      return Object.fromEntries(
        wanted.map((feature) => [feature.name, this.#present(feature, results.get(feature.name))]),
      );
    };
    if (!Array.isArray(inputs))
      return allowingReads(READS_NUMBERS, () => scoped(() => predict("predict", inputs as Inputs)));
    const eachRow = <T>(work: (operation: string, row: Inputs) => T): T[] =>
      Array.from(inputs, (row: Inputs, at) => scoped(() => work(`predict, row ${at}`, row)));
    return allowingReads(READS_NUMBERS, () => {
      // A wrong row must leave the state as it was.
      if (this.description.states.length > 0) eachRow((operation, row) => void this.#read(operation, row, fit, true));
      return eachRow(predict);
    });
  }

  /** Runs an object detector, and gives its boxes in the picture's pixels, as `display.image` takes them. */
  detect(inputs: Inputs, options: FitOptions = {}): Detections {
    checkOptions("detect", options, ["fit"]);
    const [detector, fit] = [this.#detector, this.#fitOf("detect", options)];
    if (!detector) {
      throw new TypeError(
        'detect: this model does not take a picture and give "coordinates" and "confidence", as a detector does. ' +
          "Call predict, and carry what it finds back to the picture with model.placement.",
      );
    }
    const detect = (): Detections => {
      const results = this.run("detect", this.#read("detect", inputs, fit), undefined, {})!;
      return detectionsIn(detector, results, this.#fitted("detect", inputs, fit));
    };
    return allowingReads(READS_NUMBERS, () => scoped(detect));
  }

  /** Where `predict` puts the picture, with the way back to it for boxes, points and masks. */
  placement(inputs: Inputs, options: FitOptions = {}): Placement {
    checkOptions("placement", options, ["fit"]);
    const fit = this.#fitOf("placement", options);
    return scoped(() => {
      if (!fit) this.#read("placement", inputs, fit);
      return new Placement(this.#fitted("placement", inputs, fit));
    });
  }

  /** Times each operation of a prediction. It works on a copy of the state, or on a new one. */
  profile(inputs: Inputs, state?: State): Profile {
    if (state !== undefined) this.checkState("profile", state);
    return measure(this.device, (options) => {
      using copy = state?.clone() ?? this.makeState();
      scoped(() => this.run("profile", this.#read("profile", inputs), copy, options));
    });
  }

  /**
   * Runs each operation in the model's precision and in float32, and finds where numbers overflow, become NaN or drift.
   * It works on a copy of the state, or on a new one.
   */
  diagnose(inputs: Inputs, state?: State, options?: DiagnoseOptions & FitOptions): Diagnosis;
  diagnose(inputs: Inputs, options: DiagnoseOptions & FitOptions): Diagnosis;
  diagnose(inputs: Inputs, second?: State | DiagnoseOptions, third?: DiagnoseOptions): Diagnosis {
    const [state, options = {}] = stateAndOptions<DiagnoseOptions & FitOptions>(second, third);
    checkOptions("diagnose", options, ["tolerance", "fit"]);
    const [{ tolerance = 0.05 }, fit] = [options, this.#fitOf("diagnose", options)];
    if (typeof tolerance !== "number" || !(tolerance > 0 && tolerance < 1))
      throw new RangeError(`diagnose: tolerance is a share between 0 and 1, such as 0.05, but is ${quote(tolerance)}.`);
    if (this.runtime === "apple") throw new TypeError(`diagnose: ${NO_INTERMEDIATES}`);
    if (state !== undefined) this.checkState("diagnose", state);
    unrepeatable("diagnoses a Core ML model. Call diagnose outside it");
    const judge = new Judge(tolerance);
    using copy = state?.clone() ?? this.makeState();
    const run = (): unknown =>
      this.run("diagnose", this.#read("diagnose", inputs, fit), copy, { lockstep: new Lockstep(this.device, judge) });
    allowingReads(READS_NUMBERS, () => scoped(run));
    return judge.diagnosis;
  }

  /** Frees the weights now, without waiting for the garbage collector. Outputs and states stay readable. */
  dispose(): void {
    const predictor = this.#predictor;
    this.#predictor = undefined;
    predictor?.dispose();
    this.#weights.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** A summary, with its inputs and outputs. */
  toString(): string {
    const { inputs, outputs, states } = this.description;
    const lines = Object.entries({ input: inputs, output: outputs, state: states }).flatMap(([role, features]) =>
      features.map((feature) => `  ${role.padEnd(7)}${feature.name}: ${describeType(feature)}`),
    );
    return [this.#headline, ...lines].join("\n");
  }

  [inspect.custom](depth: number | null, options: InspectOptions): string {
    return depth !== null && depth < (options.depth ?? Infinity) ? this.#headline : this.toString();
  }

  /** @internal The results belong to the current scope. */
  run(operation: string, inputs: Features, state: State | undefined, options: PredictorOptions): Features | undefined {
    // A model has plans of its own, and is no part of an open graph's.
    for (const input of inputs.values()) if (input instanceof Value) input.graph?.resolve(input);
    if (this.runtime === "apple") unrepeatable("runs a model in Apple's Core ML. Call predict outside it");
    return unrecorded(() => this.#run(operation, inputs, state, options));
  }

  #predict(
    operation: string,
    row: Inputs,
    fit: Fit | null,
    state: State | undefined,
    include: readonly string[],
  ): Features {
    const inputs = this.#read(operation, row, fit, true);
    const tracked = [...inputs.values()].find((input): input is Value => input instanceof Value && isTracked(input));
    if (!tracked) return this.run(operation, inputs, state, { include })!;
    if (this.runtime === "apple") {
      throw new TypeError(
        `${operation}: a gradient cannot pass through Apple's Core ML. Load the model with { runtime: "metalbook" }.`,
      );
    }
    const predictor = this.#live(operation);
    this.#checkGiven(operation, state);
    state?.checkFinished(operation);
    const arrays = (state?.store as DeviceState | undefined)?.values ?? [];
    const results = predictor.predict(new Map([...inputs, ...arrays]), { include, isTaped: true })!;
    if (this.description.states.length > 0) this.run(operation, inputs, state, { stateOnly: true });
    return results;
  }

  #checkGiven(operation: string, state: State | undefined): void {
    const { states } = this.description;
    if (state !== undefined) this.checkState(operation, state);
    else if (states.length > 0) {
      throw new TypeError(
        `${operation}: this model has state (${states.map(({ name }) => name).join(", ")}). ` +
          "Make one with model.makeState(), and pass it after the inputs.",
      );
    }
  }

  #run(operation: string, inputs: Features, state: State | undefined, options: PredictorOptions): Features | undefined {
    const predictor = this.#live(operation);
    const { states } = this.description;
    this.#checkGiven(operation, state);
    if (!state || states.length === 0) return predictor.predict(inputs, options);
    const { store } = state;
    state.checkFinished(operation);
    const change = {
      begin(): void {
        if (operation !== "generate") state.contents = undefined;
        state.unfinished = state.owner.description.states;
      },
      end(): void {
        state.unfinished = [];
      },
    };
    if (store instanceof DeviceState)
      return predictor.predict(new Map([...inputs, ...store.values]), { ...options, change, state: store });
    // Apple's Core ML changes the state in one call, which comes right after `proceed`.
    const proceed = (): boolean => (options.proceed?.() ?? true) && (change.begin(), true);
    const results = predictor.predict(inputs, { ...options, proceed, state: store });
    change.end();
    return results;
  }

  /** @internal */
  get graph(): Graph | undefined {
    return this.#predictor?.graph;
  }

  /** @internal */
  get destination(): Destination {
    const keepsDoubles = this.kind !== "mlProgram" && !this.kind.startsWith("neuralNetwork");
    return { device: this.device, keepsDoubles, takesBigints: this.runtime === "metalbook" };
  }

  /** @internal As in Core ML, the functions of one package may share a state. */
  checkState(operation: string, state: unknown): void {
    if (!(state instanceof State))
      throw new TypeError(`${operation}: expected a state from model.makeState(), but got ${quote(state)}.`);
    const owner = state.owner as Model;
    const isSibling = (): boolean =>
      owner.location === this.location &&
      owner.functionName !== this.functionName &&
      owner.device === this.device &&
      owner.runtime === this.runtime &&
      isDeepStrictEqual(owner.description.states, this.description.states);
    if (owner === this || isSibling()) return;
    throw new TypeError(
      `${operation}: the state belongs to another model, ${owner.name}. Make one with this model's makeState().`,
    );
  }

  get #headline(): string {
    return `Model ${this.name} (${this.kind}, ${this.#predictor ? `on ${this.device.backend}` : "disposed"})`;
  }

  #live(operation: string): Predictor {
    if (!this.#predictor) throw new Error(`${operation}: the model has been disposed.`);
    return this.#predictor;
  }

  #fitOf(operation: string, { fit }: FitOptions): Fit | null {
    if (fit === undefined) return null;
    if (this.description.inputs.some(({ type }) => type === "image")) return checkChoice(operation, "fit", fit, FITS);
    throw new TypeError(
      `${operation}: fit is for pictures, and this model has no image input. Resize with tensor.fromImage or nn.interpolate.`,
    );
  }

  /** Of the first picture. With no fit, it has a size that the model allows, and fills the input. */
  #fitted(operation: string, inputs: Inputs, fit: Fit | null): Fitted[] {
    const feature = this.description.inputs.find(({ type }) => type === "image");
    if (!feature) throw new TypeError(`${operation}: this model has no image input.`);
    const { shape } = pictureFor(operation, feature, byName(operation, this.description, inputs).get(feature.name));
    return fittedTo(feature, shape, fit ?? "fill");
  }

  #read(operation: string, inputs: Inputs, fit?: Fit | null, isDifferentiable?: boolean): Features {
    try {
      return readInputs(operation, this.description, inputs, { ...this.destination, fit, isDifferentiable });
    } catch (error) {
      if (!(error instanceof TooLong)) throw error;
      const hint = this.description.states.length > 0 ? " The cache is full: the model's context holds no more." : "";
      throw new RangeError(error.message + hint);
    }
  }

  #present(feature: Partial<Feature>, result: FeatureValue | undefined): unknown {
    if (result instanceof Map) return Object.fromEntries(result);
    if (result instanceof TapedProbabilities)
      return Object.fromEntries(result.labels.map((label, at) => [label, Tensor.of(slice(result.vector, [at]))]));
    if (!(result instanceof Value || result instanceof Known)) return result;
    const value = toValue(result instanceof Known ? keepingWhole(result, feature) : result, this.device);
    // Neither bytes nor a plain number could carry a gradient.
    if (feature.type === "image")
      return Tensor.of(fromPlanes(value, { ...(feature as Feature), ...(isTracked(value) && { dtype: "float32" }) }));
    if (feature.type === "double" && isTracked(value)) return Tensor.of(reshape(value, []));
    if (feature.type === "double" || feature.type === "int64")
      return (result instanceof Known ? result : Known.read(result)).data[0];
    // A NeuralNetwork computes everything in floats.
    return Tensor.of(feature.dtype === "int32" && isFloat(value.dtype) ? astype(value, "int32") : value);
  }
}
