// Writes a function as Core ML's protobuf, in the form that coremltools gives it.

import { encode as encodeElements } from "../../graph/host/elements.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import { ARRAY_DTYPES, COLOR_SPACES } from "../format/description.js";
import { encodeMessage } from "../format/message.js";
import { traitsOf, type ElementType } from "../format/program.js";
import { WEIGHT_FILE, type WeightFileWriter } from "../format/weight-files.js";
import { arraysOf, bytesOf, type Elements } from "./constants.js";
import type { Instruction, Main, Node } from "./generalize.js";
import type { Input, Labels, Plan } from "./plan.js";

/** That of iOS 18 and macOS 15, the first with state, attention and 4-bit weights. */
const [SPECIFICATION, OPSET] = [9, "CoreML8"];
/** Smaller constants stay in the program. */
const LEAST_IN_FILE = 10;
export const [LABEL, PROBABILITIES] = ["classLabel", "classLabel_probs"];

type Fields = Record<string, unknown>;

const entries = (record: Fields): Fields[] => Object.entries(record).map(([key, value]) => ({ key, value }));
const codeIn = (table: Record<number, unknown>, name: string): number =>
  Number(Object.keys(table).find((code) => table[Number(code)] === name));
const dimensionOf = (size: number): Fields => (size < 0 ? { unknown: {} } : { constant: { size } });

function typeOf(element: ElementType, shape: Shape = []): Fields {
  const axes = shape.length > 0 && { rank: shape.length, dimensions: shape.map(dimensionOf) };
  return { tensorType: { dataType: traitsOf(element).proto, ...axes } };
}

function immediate(element: ElementType, shape: Shape, field: string, values: unknown): Fields {
  return { type: typeOf(element, shape), immediateValue: { tensor: { [field]: { values } } } };
}

const text = (value: string): Fields => immediate("string", [], "strings", [value]);

function operation(
  type: string,
  inputs: Record<string, readonly Fields[]>,
  outputs: readonly Fields[],
  name: string,
  others?: Fields,
): Fields {
  const bound = Object.entries(inputs).map(([key, list]) => ({ key, value: { arguments: list } }));
  return { type, inputs: bound, outputs, attributes: entries({ name: text(name), ...others }) };
}

class BlockWriter {
  readonly operations: Fields[] = [];
  readonly #names = new Map<Node, string>();
  readonly #taken: Set<string>;

  constructor(
    private readonly plan: Plan,
    private readonly file: WeightFileWriter,
    { inputs, states, outputs }: Main,
  ) {
    this.#taken = new Set([...inputs.keys(), ...states.keys(), ...outputs.keys()]);
    for (const [name, node] of [...inputs, ...states]) this.#names.set(node, name);
  }

  /** Has the op that makes the node give it this name, if it can. */
  reserve(node: Node, name: string): boolean {
    return !node.constant && !this.#names.has(node) && !!this.#names.set(node, name);
  }

  async add({ type, inputs, outputs }: Instruction): Promise<void> {
    const bound: Record<string, Fields[]> = {};
    for (const [parameter, nodes] of Object.entries(inputs)) {
      bound[parameter] = [];
      for (const node of nodes) bound[parameter].push({ name: await this.nameOf(node, parameter) });
    }
    const declared = outputs.map((node) => this.#declare(node, type));
    this.operations.push(
      operation(type, bound, declared, declared[0]?.name ?? this.#fresh(type, this.operations.length)),
    );
  }

  /** A constant is written where it is first used. */
  async nameOf(node: Node, stem: string): Promise<string> {
    const { constant, dtype, shape } = node;
    if (!constant || this.#names.has(node)) return this.#names.get(node)!;
    const declared = this.#declare(node, stem);
    const values: Fields[] = [];
    if (dtype === "string") values.push(text(String(constant)));
    else if ("make" in constant) {
      for (const array of arraysOf(constant, dtype, shape, this.plan.weights)) values.push(await this.#store(array));
    } else {
      const bits = encodeElements(
        "coreml.export",
        { elements: Float64Array.from(constant as number[]), dtype: "float64", shape },
        dtype,
      );
      values.push(await this.#store({ element: dtype, shape, bytes: bytesOf(bits) }));
    }
    const [data, scale] = values.map((value) => [{ value }]);
    this.operations.push(
      scale
        ? operation("constexpr_blockwise_shift_scale", { data, scale }, [declared], declared.name)
        : operation("const", {}, [declared], declared.name, { val: values[0] }),
    );
    return declared.name;
  }

  async #store(array: Elements): Promise<Fields> {
    const { element, shape, bytes } = array;
    if (sizeOf(shape) >= LEAST_IN_FILE && element !== "bool") {
      const blobFileValue = { fileName: `@model_path/${WEIGHT_FILE}`, offset: await this.file.append(element, bytes) };
      return { type: typeOf(element, shape), blobFileValue };
    }
    const { buffer } = Uint8Array.from(bytes);
    if (element === "float32") return immediate(element, shape, "floats", [...new Float32Array(buffer)]);
    if (element === "int32") return immediate(element, shape, "ints", [...new Int32Array(buffer)]);
    return element === "bool"
      ? immediate(element, shape, "bools", Array.from(bytes, Boolean))
      : immediate(element, shape, "bytes", bytes);
  }

  #declare(node: Node, stem: string): { name: string; type: Fields } {
    if (!this.#names.has(node)) this.#names.set(node, this.#fresh(stem, node.id));
    return { name: this.#names.get(node)!, type: typeOf(node.dtype, node.shape) };
  }

  #fresh(stem: string, number: number): string {
    let name = `${stem}_${number}`;
    while (this.#taken.has(name)) name += "_";
    return name;
  }
}

function classify(probabilities: string, labels: Labels): Fields {
  const [element, field] =
    typeof labels[0] === "string" ? (["string", "strings"] as const) : (["int64", "longInts"] as const);
  const classes = {
    type: { listType: { type: typeOf(element), length: dimensionOf(labels.length) } },
    immediateValue: { list: { values: labels.map((label) => immediate(element, [], field, [label])) } },
  };
  const outputs = [
    { name: LABEL, type: typeOf(element) },
    { name: PROBABILITIES, type: { dictionaryType: { keyType: typeOf(element), valueType: typeOf("float64") } } },
  ];
  return operation(
    "classify",
    { probabilities: [{ name: probabilities }], classes: [{ value: classes }] },
    outputs,
    "classify",
  );
}

/** The shape of an output that is flexible is left out. */
const arrayType = ({ dtype, shape }: Node): Fields => ({
  shape: shape.includes(-1) ? [] : shape,
  dataType: codeIn(ARRAY_DTYPES, dtype),
});

function inputType({ shape, ranges, image }: Input, node: Node): Fields {
  const isFlexible = ranges.some(Boolean);
  const sizeRanges = shape.map((length, axis) => ({
    lowerBound: ranges[axis]?.least ?? length,
    upperBound: ranges[axis]?.most ?? length,
  }));
  if (!image)
    return { multiArrayType: { ...arrayType(node), ...(isFlexible && { shape, shapeRange: { sizeRanges } }) } };
  const flexibility = isFlexible && { imageSizeRange: { heightRange: sizeRanges[2], widthRange: sizeRanges[3] } };
  return {
    imageType: {
      height: shape[2],
      width: shape[3],
      colorSpace: codeIn(COLOR_SPACES, image.colorSpace),
      ...flexibility,
    },
  };
}

function describe({ inputs, labels, metadata }: Plan, main: Main): Fields {
  const { description: shortDescription, version: versionString, author, license, userDefined } = metadata;
  const kind = typeof labels?.[0] === "string" ? "string" : "int64";
  const arrays = [...main.outputs].map(([name, node]) => ({ name, type: { multiArrayType: arrayType(node) } }));
  const ofClassifier = [
    { name: LABEL, type: { [`${kind}Type`]: {} } },
    { name: PROBABILITIES, type: { dictionaryType: { [`${kind}KeyType`]: {} } } },
  ];
  return {
    input: [...main.inputs].map(([name, node]) => ({
      name,
      type: inputType(
        inputs.find((each) => each.name === name)!,
        node,
      ),
    })),
    state: [...main.states].map(([name, node]) => ({ name, type: { stateType: { arrayType: arrayType(node) } } })),
    output: labels ? [...ofClassifier, ...arrays.slice(1)] : arrays,
    ...(labels && { predictedFeatureName: LABEL, predictedProbabilitiesName: PROBABILITIES }),
    metadata: { shortDescription, versionString, author, license, userDefined: entries(userDefined) },
  };
}

/** Writes the weights to `file` as it goes. */
export async function encodeModel(plan: Plan, main: Main, file: WeightFileWriter): Promise<Uint8Array> {
  const block = new BlockWriter(plan, file, main);
  const copies: Instruction[] = [];
  for (const [name, x] of main.outputs) {
    if (block.reserve(x, name)) continue;
    copies.push({ type: "identity", inputs: { x: [x] }, outputs: [{ ...x, constant: undefined }] });
    block.reserve(copies.at(-1)!.outputs[0], name);
  }
  for (const instruction of [...main.instructions, ...copies]) await block.add(instruction);
  const outputs = [...main.outputs.keys()];
  if (plan.labels) block.operations.push(classify(outputs.splice(0, 1, LABEL, PROBABILITIES)[0], plan.labels));
  const inputs = [...main.inputs, ...main.states].map(([name, { dtype, shape }]) => {
    const type = typeOf(dtype, shape);
    return { name, type: main.states.has(name) ? { stateType: { wrappedType: type } } : type };
  });
  const block_specializations = entries({ [OPSET]: { outputs, operations: block.operations } });
  return encodeMessage("Model", {
    specificationVersion: SPECIFICATION,
    description: describe(plan, main),
    mlProgram: { version: 1, functions: entries({ main: { inputs, opset: OPSET, block_specializations } }) },
  });
}
