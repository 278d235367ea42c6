// What a row shader does. All arithmetic is float32. The MSL sees an element of each input by the input's name, the
// first being `x`, and also the variables of the earlier passes.

import type { Fused } from "../../graph/shaders/fuse.js";
import type { Access } from "../../graph/shaders/packs.js";
import type { Shader } from "../../graph/shaders/shader.js";
import type { Shape } from "../../graph/shape.js";

export interface RowFold {
  readonly term: string;
  readonly combine: "plus" | "larger";
  /** The variable that it makes from `total`, with the row's length as `count`. */
  readonly name: string;
  readonly result: string;
}

export interface RowPass extends RowFold {
  /** What `x` becomes, for this pass and the later ones. */
  readonly change?: string;
  /** Another fold in the same pass. */
  readonly beside?: RowFold;
}

export interface RowProgram {
  readonly name: string;
  readonly passes: readonly RowPass[];
  /** The new element. */
  readonly output?: string;
  /** Variables of the passes, to store for each row. */
  readonly saved?: readonly string[];
  /** Terms to add up over all rows, for each column. */
  readonly columnSums?: readonly string[];
  readonly scalars?: Readonly<Record<string, number>>;
}

/** A program with its shader's inputs and results declared, but for the partial sums of the columns. */
export interface RowWork {
  readonly shader: Shader;
  readonly fused: Fused;
  readonly program: RowProgram;
  readonly shape: Shape;
  /** `element` reads it from the statements of `fused`. */
  readonly inputs: readonly { readonly name: string; readonly element: string }[];
  /** Whether `x` takes more than a load. */
  readonly isComputed: boolean;
  /** Where the output goes, if there is one. A CPU writes no copy of it. */
  readonly targets: readonly Access[];
  /** Whether the output is float32. */
  readonly isOutWide: boolean;
}

export const IDENTITY = { plus: "0.0f", larger: "-INFINITY" };

export const foldsOf = (pass: RowPass): RowFold[] => (pass.beside ? [pass, pass.beside] : [pass]);

export const changeOf = ({ change }: RowPass): string => (change ? `x = ${change};\n` : "");

export const linesOf = <Item>(items: readonly Item[], line: (item: Item, at: number) => string): string =>
  items.map(line).join("\n");

export const savesOf = ({ saved = [] }: RowProgram): string =>
  linesOf(saved, (name, at) => `saved${at}[row] = ${name};`);
