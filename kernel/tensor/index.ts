import { strict, strictMethods } from "../base/strict.js";
import { complex, concat, stack, where } from "./combine.js";
import { arange, eye, fromData, full, linspace, ones, permutation, rand, randint, randn, zeros } from "./create.js";
import { fullLike, onesLike, zerosLike } from "./create.js";
import { bincount, histogram, oneHot } from "./counting.js";
import { allClose, corrcoef, cov, diag, einsum, interp, isClose, meshgrid, outer, searchSorted } from "./functions.js";
import { fromAudio } from "../io/audio.js";
import { download } from "../io/hub.js";
import { fromImage } from "../io/image.js";
import { load } from "../io/load.js";
import { save } from "../io/save.js";
import { customGrad } from "./custom-grad.js";
import { grad, valueAndGrad } from "./grad.js";
import { seedGlobally } from "../ops/random/random.js";
import { Tensor } from "./tensor.js";
import { compile } from "./compile/compile.js";
import { profile, TensorProfile } from "./profile.js";

export type { Complex, DType } from "../graph/dtype.js";
export { Tensor } from "./tensor.js";
import { fft } from "./fft.js";
import { adviseOnNamespace, functionAdvice } from "./habits.js";
import { linalg } from "./linalg.js";

/** Makes a tensor from a number, nested arrays or a typed array: `tensor([[1, 2], [3, 4]])`. */
export const tensor = strict(
  "tensor",
  Object.assign(fromData, {
    zeros,
    ones,
    full,
    zerosLike,
    onesLike,
    fullLike,
    arange,
    linspace,
    eye,
    rand,
    randn,
    randint,
    permutation,
    /** Makes all later random numbers and samples repeatable. */
    seed: seedGlobally,
    complex,
    concat,
    stack,
    where,
    einsum,
    outer,
    diag,
    meshgrid,
    oneHot,
    bincount,
    histogram,
    searchSorted,
    interp,
    cov,
    corrcoef,
    isClose,
    allClose,
    /** Fourier transforms. */
    fft,
    /** Linear systems and factorisations, computed in float64. */
    linalg,
    grad,
    valueAndGrad,
    customGrad,
    compile,
    profile,
    load,
    save,
    fromImage,
    fromAudio,
    download,
  }),
);

strictMethods(Tensor, TensorProfile);
adviseOnNamespace("tensor", tensor, functionAdvice(Tensor.prototype, { fft, linalg }));
