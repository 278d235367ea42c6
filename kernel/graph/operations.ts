// The table of every operation that has been defined. The benchmark makes its rows from it.

export interface ElementwiseEntry {
  readonly operands: number;
  readonly types: "same" | "number" | "float" | "bits" | "compare" | "logical";
  readonly hasGradient: boolean;
}

export const primitives = new Set<string>();
export const elementwiseOperations = new Map<string, ElementwiseEntry>();
