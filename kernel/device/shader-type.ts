import type { Untyped } from "../base/untyped.js";
import { withoutSuffixes } from "../msl/link/renaming.js";
import { type DataType, builtInDataType } from "../msl/reflect/types.js";
import type { KernelSignature, Shader } from "../msl/shader.js";
import { choices, describe } from "../base/describe.js";
import { refuseHabits } from "./habits.js";
import { packElements, unpack } from "./packing.js";
import { type Bytes, bytesOf } from "../base/validate.js";

export interface ShaderField {
  /** Its name in the struct. */
  readonly name: string;
  /** As a shader spells it, such as "float3". */
  readonly type: string;
  /** In bytes, from the start of the struct. */
  readonly offset: number;
}

/** One of a shader's types, as Metal lays it out. `Element` is what one is in JavaScript. */
export class ShaderType<Element = Untyped> {
  /** As a shader spells it. */
  readonly name: string;
  /** The bytes from one element of an array to the next. */
  readonly size: number;
  /** An element starts at a multiple of this many bytes. */
  readonly alignment: number;
  /** Empty unless it is a struct. */
  readonly fields: readonly ShaderField[];
  readonly #type: DataType;

  /** @internal */
  constructor(type: DataType) {
    ({ name: this.name, size: this.size, alignment: this.alignment } = type);
    const fields = type.kind === "struct" ? type.fields : [];
    this.fields = fields.map(({ name, type: part, offset }) => ({ name, type: part.name, offset }));
    this.#type = type;
    Object.freeze(this);
  }

  /** The bytes of one element or of an array of them, for `device.buffer` or `buffer.write`. */
  pack(elements: Element | readonly Element[]): ArrayBuffer {
    return packElements(this.name, this.#type, elements).buffer;
  }

  /** The elements in some bytes. A struct is an object, a vector an array, and a matrix an array of columns. */
  unpack(data: Bytes): Element[] {
    const { buffer, byteOffset, length } = bytesOf(`${this.name}.unpack`, data);
    if (length % this.size !== 0)
      throw new RangeError(`${length} bytes are not a whole number of ${this.name} elements, which take ${this.size}.`);
    const view = new DataView(buffer, byteOffset, length);
    return Array.from({ length: length / this.size }, (_, i) => unpack(this.#type, view, i * this.size) as Element);
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    const fields = this.fields.map(({ name, type, offset }) => `\n  ${type} ${name} at ${offset}`);
    return `${this.name}: ${this.size} bytes, aligned to ${this.alignment}${fields.join("")}`;
  }
}

refuseHabits(ShaderType);

/** A kernel's own parameters come first, since they may be instances of a template. */
export function findType(shader: Shader, name: unknown, kernel?: KernelSignature): ShaderType {
  if (typeof name !== "string") throw new TypeError(`type needs a name such as "Particle", not ${describe(name)}.`);
  const { program, resolver } = shader;
  const scope = name.split("::");
  const spelt = scope.pop()!;
  // Linked sources may each have a struct of one name.
  const last = [...(kernel?.uses ?? [])].find((used) => withoutSuffixes(used) === spelt) ?? spelt;
  const start = program.named(last).length > 0 ? program.code.tokens.findIndex(({ text }) => text === last) : -1;
  const ofParameters = kernel?.arguments.map((each) => ("data" in each ? each.data : undefined));
  const type =
    ofParameters?.find((data) => data?.name === name) ??
    (start < 0 ? builtInDataType(name) : resolver.dataType({ start, end: start + 1 }, { scope, bound: new Map() }));
  if (type && name !== "double") return new ShaderType(type);
  const structs = program.declarations.filter(({ kind }) => kind === "record").flatMap((each) => program.namesOf(each));
  if (!structs.includes(last))
    throw new TypeError(`The shader has no type "${name}". ${choices(name, structs, "structs")}`);
  throw new TypeError(
    `Metalbook cannot work out the layout of "${name}". It knows structs of scalars, vectors, matrices, arrays and other ` +
      "structs, with no unions, bit fields or base classes. For a template, ask a kernel that takes it.",
  );
}
