import { strict, strictMethods } from "../base/strict.js";
import { concat, stack, where } from "./combine.js";
import { arange, eye, fromData, full, linspace, ones, permutation, rand, randint, randn, zeros } from "./create.js";
import { download } from "./files/hub.js";
import { fromImage } from "./files/image.js";
import { load } from "./files/load.js";
import { save } from "./files/save.js";
import { customGrad, grad, valueAndGrad } from "./grad.js";
import { seedGlobally } from "./ops/random.js";
import { Tensor } from "./tensor.js";

export type { DType } from "./dtype.js";
export { Tensor } from "./tensor.js";

/** Makes a tensor from a number, nested arrays or a typed array: `tensor([[1, 2], [3, 4]])`. */
export const tensor = strict(
  "tensor",
  Object.assign(fromData, {
    zeros,
    ones,
    full,
    arange,
    linspace,
    eye,
    rand,
    randn,
    randint,
    permutation,
    /** Makes all later random numbers and samples repeatable. */
    seed: seedGlobally,
    concat,
    stack,
    where,
    grad,
    valueAndGrad,
    customGrad,
    load,
    save,
    fromImage,
    download,
  }),
);

strictMethods(Tensor);
