// The sweep's rows, from the table of operations and a seed.
import { elementwiseOperations, primitives } from "#kernel/graph/operations.js";
import type { DType } from "metalbook";
import { Dice, Draw, LAYOUTS, type Layout } from "./draw.js";
import type { Recipe, Recipes, Work } from "./recipe.js";
import { indexing, shapes } from "./recipes/copies.js";
import { elementwise } from "./recipes/elementwise.js";
import { networks } from "./recipes/networks.js";
import { factorisations, makers, transforms } from "./recipes/numerics.js";
import { products } from "./recipes/products.js";
import { orders, reductions } from "./recipes/reductions.js";

export const FAMILIES: Readonly<Record<string, Recipes>> = {
  elementwise,
  reductions,
  orders,
  shapes,
  indexing,
  makers,
  products,
  networks,
  transforms,
  factorisations,
};

/** Operations that no one calls directly, by the suite whose work they are part of. */
const TIMED_ELSEWHERE = {
  training: ["optimizer", "fma", "sumOfSquares", "allFinite"],
  models: ["project", "quantize", "dequantize", "resize"],
  coreml: ["scatterReduce", "widen"],
};

/** The operations in the table that would have no row. A gradient's primitives have the rows of its operation. */
export function untimed(): string[] {
  const timed = [...Object.values(FAMILIES).flatMap(Object.keys), ...Object.values(TIMED_ELSEWHERE).flat()];
  const covers = (own: string, name: string): boolean =>
    name === own || (name.startsWith(`${own} `) && name.endsWith(" gradient"));
  return [...primitives, ...elementwiseOperations.keys()].filter((name) => !timed.some((own) => covers(own, name)));
}

/** The powers of two that the elements of a row lie between. */
const SIZES = {
  small: { cpu: [6, 12], gpu: [6, 14] },
  medium: { cpu: [13, 18], gpu: [15, 21] },
  large: { cpu: [19, 23], gpu: [22, 25] },
};

const FLOATS: readonly DType[] = ["float32", "float32", "float32", "float32", "float16", "bfloat16"];
const SPREAD_OF_LAYOUTS: readonly Layout[] = ["dense", "dense", ...LAYOUTS];

export interface Row extends Work, Pick<Recipe, "differs"> {
  readonly family: string;
  readonly operation: string;
  readonly scale: string;
  readonly isGradient: boolean;
}

/** Six rows: three sizes, each once with its gradient. Between them they have each dtype, layout and place of the axis. */
function rowsOf(family: string, operation: string, recipe: Recipe, seed: string, isGpu: boolean): Row[] {
  const { hasGradient = true, dtypes = FLOATS, differs } = recipe;
  const dice = new Dice(`${seed} ${operation}`);
  const [types, layouts] = [dice.shuffled(dtypes), dice.shuffled(SPREAD_OF_LAYOUTS)];
  const places = [...dice.shuffled([0, 1, 2]), ...dice.shuffled([0, 1, 2])];
  return Object.entries(SIZES).flatMap(([scale, { cpu, gpu }], step) =>
    [0, 1].map((turn) => {
      const [at, [least, most]] = [3 * turn + step, isGpu ? gpu : cpu];
      const size = dice.between(2 ** least, 2 ** most);
      const variant = { size, dtype: types[at % types.length], layout: layouts[at], place: places[at] };
      const work = recipe(new Draw(`${seed} ${operation} ${at}`, variant));
      return { ...work, family, operation, scale, differs, isGradient: hasGradient && turn === 1 };
    }),
  );
}

export function rowsFor(seed: string, isGpu: boolean): Row[] {
  const missing = untimed();
  if (missing.length > 0)
    throw new Error(`These operations need a recipe in bench/tensor/recipes: ${missing.join(", ")}.`);
  return Object.entries(FAMILIES).flatMap(([family, recipes]) =>
    Object.entries(recipes).flatMap(([operation, recipe]) => rowsOf(family, operation, recipe, seed, isGpu)),
  );
}

/** The call in PyTorch's words, since those have its settings, and then its inputs. */
export function describe({ family, operation, isGradient, scale, inputs, theirs }: Row): string {
  const [{ dtype, layout = "dense" }] = inputs;
  const lengths = inputs.slice(0, 3).map(({ shape }) => shape.join("×"));
  return `${family}: ${operation}${isGradient ? "'s gradient" : ""}, ${scale} ${layout} ${dtype} ${lengths.join(", ")}: ${theirs}`;
}
