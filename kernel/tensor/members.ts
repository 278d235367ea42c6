// The members of `tensor`, besides those for files. As a module, they keep their comments when declared.
export { complex, concat, stack, where } from "./combine.js";
export { arange, eye, full, linspace, ones, permutation, rand, randint, randn, zeros } from "./create.js";
export { fullLike, onesLike, zerosLike } from "./create.js";
export { bincount, histogram, oneHot } from "./counting.js";
export { allClose, corrcoef, cov, diag, einsum, interp, isClose, meshgrid, outer, searchSorted } from "./functions.js";
export { customGrad } from "./custom-grad.js";
export { grad, valueAndGrad } from "./grad.js";
export { seedGlobally as seed } from "../ops/random/random.js";
export { compile } from "./compile/compile.js";
export { profile } from "./profile.js";
export { fft } from "./fft.js";
export { linalg } from "./linalg.js";
