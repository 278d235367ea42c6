// Metal's data types, with the sizes and alignments of its specification.

interface Layout {
  /** As a shader would spell it. */
  readonly name: string;
  readonly size: number;
  readonly alignment: number;
}

export interface ScalarType extends Layout {
  readonly kind: "scalar";
  /** The tensor dtype with the same bits. */
  readonly dtype: string;
}

/** A vector, a matrix (of column vectors) or an array. */
export interface SequenceType extends Layout {
  readonly kind: "vector" | "matrix" | "array";
  readonly element: DataType;
  readonly length: number;
}

export interface Field {
  readonly name: string;
  readonly type: DataType;
  readonly offset: number;
}

export interface StructType extends Layout {
  readonly kind: "struct";
  readonly fields: readonly Field[];
}

export type DataType = ScalarType | SequenceType | StructType;

const scalars = new Map<string, ScalarType>(
  (
    [
      ["bool", 1, "bool"],
      ["char", 1, "int8", "int8_t", "signed char"],
      ["uchar", 1, "uint8", "uint8_t", "unsigned char"],
      ["short", 2, "int16", "int16_t", "short int", "signed short"],
      ["ushort", 2, "uint16", "uint16_t", "unsigned short", "unsigned short int"],
      ["int", 4, "int32", "int32_t", "signed", "signed int"],
      ["uint", 4, "uint32", "uint32_t", "unsigned", "unsigned int"],
      ["long", 8, "int64", "int64_t", "ptrdiff_t", "long int", "signed long"],
      ["ulong", 8, "uint64", "uint64_t", "size_t", "unsigned long", "unsigned long int"],
      ["half", 2, "float16"],
      ["bfloat", 2, "bfloat16"],
      ["float", 4, "float32"],
    ] as const
  ).flatMap(([name, size, dtype, ...aliases]) => {
    const type: ScalarType = { kind: "scalar", name, size, alignment: size, dtype };
    return [name, ...aliases].map((spelling) => [spelling, type] as const);
  }),
);

export function alignUp(offset: number, alignment: number): number {
  return Math.ceil(offset / alignment) * alignment;
}

export function vectorOf(element: DataType, length: number, packed = false): SequenceType {
  const size = element.size * (length === 3 && !packed ? 4 : length);
  const name = `${packed ? "packed_" : ""}${element.name}${length}`;
  return { kind: "vector", name, element, length, size, alignment: packed ? element.size : size };
}

export function matrixOf(element: DataType, columns: number, rows: number): SequenceType {
  return { ...arrayOf(vectorOf(element, rows), columns), kind: "matrix", name: `${element.name}${columns}x${rows}` };
}

export function arrayOf(element: DataType, length: number): SequenceType {
  const name = element.name.replace(/(?=\[)|$/, `[${length}]`);
  return { kind: "array", name, element, length, size: element.size * length, alignment: element.alignment };
}

/** Only our own shaders may use it. */
const double: ScalarType = { kind: "scalar", name: "double", size: 8, alignment: 8, dtype: "float64" };

export function builtInDataType(name: string): DataType | undefined {
  if (name === double.name) return double;
  const match = /^(?:simd_|vector_|matrix_|atomic_)?(packed_)?([a-z]+)(?:([234])(?:x([234]))?)?$/.exec(name);
  const element = scalars.get(match ? match[2] : name);
  if (!element || !match?.[3]) return element;
  const length = Number(match[3]);
  return match[4] ? matrixOf(element, length, Number(match[4])) : vectorOf(element, length, match[1] !== undefined);
}

/** The scalar that a type is wholly made of, if there is just one. */
export function scalarOf(type: DataType): ScalarType | undefined {
  if (type.kind === "scalar") return type;
  if (type.kind !== "struct") return scalarOf(type.element);
  const found = new Set(type.fields.map((field) => scalarOf(field.type)));
  return found.size === 1 ? [...found][0] : undefined;
}
