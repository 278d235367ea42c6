import type { Op } from "../run/graph.js";
import { COMPRESSION } from "./compression.js";
import { CONTROL } from "./control.js";
import { ELEMENTWISE } from "./elementwise.js";
import { INDEXING } from "./indexing.js";
import { PRODUCTS } from "./products.js";
import { RANDOM } from "./random.js";
import { RECURRENT } from "./recurrent.js";
import { REDUCTIONS } from "./reductions.js";
import { RESIZING } from "./resizing.js";
import { SHAPES } from "./shapes.js";
import { SLICES } from "./slices.js";
import { nonMaximumSuppression } from "./suppression.js";
import { WINDOWS } from "./windows.js";

/** The ops of ML programs, but for `const` and `classify`, which loading resolves. */
export const OPS: ReadonlyMap<string, Op> = new Map(
  Object.entries({
    ...ELEMENTWISE,
    ...SHAPES,
    ...SLICES,
    ...INDEXING,
    ...REDUCTIONS,
    ...PRODUCTS,
    ...WINDOWS,
    ...RESIZING,
    ...RECURRENT,
    ...CONTROL,
    ...RANDOM,
    ...COMPRESSION,
    non_maximum_suppression: nonMaximumSuppression,
  }),
);
