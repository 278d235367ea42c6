// tensor.linalg: checks the arguments, and takes them to the cpu in float64, and the results back.

import { checkNumber } from "../base/validate.js";
import { resolveDevice } from "../device/metal.js";
import { verify } from "../graph/checks.js";
import { checkSameDevice } from "../graph/compute.js";
import { checkReal, floatFor, type DType } from "../graph/dtype.js";
import { List } from "../graph/host/lists.js";
import { uploadList } from "../graph/host/upload.js";
import { broadcastShapes, formatShape } from "../graph/shape.js";
import { tracer } from "../graph/tracing.js";
import { checkCallOptions } from "../graph/usage.js";
import { openGraph, scoped, Value } from "../graph/value.js";
import { astype, commonDType } from "../ops/elementwise/apply.js";
import * as fitting from "../ops/linalg/least-squares.js";
import { asColumn, batchOf, lengthsOf } from "../ops/linalg/matrices.js";
import type { Blame } from "../ops/linalg/routines.js";
import * as systems from "../ops/linalg/solve.js";
import * as spectral from "../ops/linalg/spectral.js";
import * as triangular from "../ops/linalg/triangular.js";
import { sum } from "../ops/reduce/reduce.js";
import { moveTo } from "../ops/shapes/transfer.js";
import { broadcastTo, squeeze } from "../ops/shapes/views.js";
import { deviceOf } from "./combine.js";
import { adviseOnNamespace } from "./habits.js";
import { normOf, type NormOptions } from "./norm.js";
import { type NamedTuple, namedTuple } from "./named-tuple.js";
import { Tensor, type TensorLike } from "./tensor.js";

export interface CutoffOptions {
  /**
   * Singular values up to this share of the greatest count as zero. By default, the longer side's length × machine
   * epsilon.
   */
  readonly rcond?: number;
}

type Work = (matrices: Value[], blame: Blame) => readonly Value[];

/** The first of `given` is a matrix, or a stack of them. Float results take the dtype of the tensors among them. */
function inFloat64(operation: string, given: readonly TensorLike[], shape: "square" | "any", work: Work): Tensor[] {
  const [device, cpu] = [deviceOf(given), resolveDevice("cpu")];
  if (tracer.current && device !== cpu) {
    throw new TypeError(
      `${operation}: this runs on the cpu, and a compiled function cannot copy a tensor there from ${device.backend}. ` +
        "Call it outside tensor.compile, or keep the function's tensors on the cpu.",
    );
  }
  return scoped(() => {
    const items = given.map(Tensor.unwrap);
    const tensors = items.filter((item) => item instanceof Value);
    for (const { dtype } of tensors) checkReal(operation, dtype);
    if (tensors.length > 0) checkSameDevice(operation, tensors);
    const dtype = floatFor(commonDType(operation, tensors));
    const values = items.map((item) =>
      item instanceof Value
        ? astype(moveTo(item, cpu), "float64")
        : uploadList(operation, new List(operation, item), cpu, "float64"),
    );
    const [rows, columns] = lengthsOf(values[0]);
    if (columns === undefined || (shape === "square" && rows !== columns)) {
      const wanted = `a ${shape === "square" ? "square " : ""}matrix, or a stack of them`;
      const hint = operation === "solve" && columns !== undefined ? " For a least-squares fit, use lstsq." : "";
      throw new RangeError(`${operation}: expected ${wanted}, but got shape ${formatShape(values[0].shape)}.${hint}`);
    }
    return work(values, { operation, batch: batchOf(values[0]) }).map((result) => {
      // A graph or a trace cannot wait, so there a fault is reported when a result is read.
      if (!openGraph.current && !tracer.current) verify(result.checks);
      return Tensor.of(moveTo(result.dtype === "float64" ? astype(result, dtype) : result, device));
    });
  });
}

/** Lets `b` be a vector, and broadcasts the leading axes. */
function ofSystem(solver: (a: Value, b: Value, blame: Blame) => Value): Work {
  return ([a, given], { operation }) => {
    const b = given.shape.length === 1 ? asColumn(given) : given;
    const batch = b.shape.at(-2) === a.shape.at(-2) && broadcastShapes([batchOf(a), batchOf(b)]);
    if (!batch) {
      const hint = a.shape.length > 2 ? " For a stack of vectors, pass b.expandDims(-1)." : "";
      throw new RangeError(
        `${operation}: shapes ${formatShape(a.shape)} and ${formatShape(given.shape)} must have as many rows, ` +
          `and leading axes that broadcast.${hint}`,
      );
    }
    const [left, right] = [a, b].map((each) => broadcastTo(each, [...batch, ...lengthsOf(each)], operation));
    const x = solver(left, right, { operation, batch });
    return [b === given ? x : squeeze(x, [x.shape.length - 1])];
  };
}

const EPSILONS: Partial<Record<DType, number>> = { float32: 2 ** -23, float16: 2 ** -10, bfloat16: 2 ** -7 };

/** By default, the rounding error of a matrix of this size. */
function rcondFor(operation: string, options: CutoffOptions, a: Value, epsilon: number = Number.EPSILON): number {
  checkCallOptions(operation, options, ["rcond"]);
  const usual = epsilon * Math.max(...lengthsOf(a));
  return checkNumber(operation, "rcond", options.rcond ?? usual, "a number, and not negative", (x) => x >= 0);
}

/** Linear systems and factorisations, computed in float64. */
export const linalg = {
  /** The x for which a × x = b. `b` is a vector, or has a column for each system. */
  solve: (a: TensorLike, b: TensorLike): Tensor => inFloat64("solve", [a, b], "square", ofSystem(systems.solve))[0],

  /** The x that brings a × x nearest to b. If several do, the shortest. */
  lstsq(a: TensorLike, b: TensorLike, options: CutoffOptions = {}): Tensor {
    const fit = (left: Value, right: Value, blame: Blame): Value =>
      fitting.lstsq(left, right, { blame, rcond: rcondFor("lstsq", options, left) });
    return inFloat64("lstsq", [a, b], "any", ofSystem(fit))[0];
  },

  /** The inverse of a square matrix. */
  inv: (a: TensorLike): Tensor => inFloat64("inv", [a], "square", ([m], blame) => [systems.inv(m, blame)])[0],

  /** The pseudo-inverse, which every matrix has. */
  pinv: (a: TensorLike, options: CutoffOptions = {}): Tensor =>
    inFloat64("pinv", [a], "any", ([m], blame) => [fitting.pinv(m, { blame, rcond: rcondFor("pinv", options, m) })])[0],

  /** The determinant. */
  det: (a: TensorLike): Tensor =>
    inFloat64("det", [a], "square", ([m], blame) => [systems.determinants(m, blame)[0]])[0],

  /** The determinant as its sign and the logarithm of its size, which cannot overflow. */
  slogdet(a: TensorLike): NamedTuple<{
    /** −1, 0 or 1. */
    sign: Tensor;
    /** The natural logarithm of the determinant's size. */
    logAbsDet: Tensor;
  }> {
    const [sign, logAbsDet] = inFloat64("slogdet", [a], "square", ([m], blame) =>
      systems.determinants(m, blame).slice(1),
    );
    return namedTuple({ sign, logAbsDet });
  },

  /** The lower triangle l for which l × lᵀ is a positive definite matrix. Only that matrix's lower triangle is used. */
  cholesky: (a: TensorLike): Tensor =>
    inFloat64("cholesky", [a], "square", ([m], blame) => [triangular.cholesky(m, blame)])[0],

  /** a = q × r, where q has orthonormal columns, and r is an upper triangle. It is the reduced form. */
  qr(a: TensorLike): NamedTuple<{
    /** The matrix with orthonormal columns. */
    q: Tensor;
    /** The upper triangle. */
    r: Tensor;
  }> {
    const [q, r] = inFloat64("qr", [a], "any", ([m], blame) => triangular.qr(m, blame));
    return namedTuple({ q, r });
  },

  /** a = u × diag(s) × vh, with the greatest singular value first. It is the reduced form. */
  svd(a: TensorLike): NamedTuple<{
    /** The left singular vectors, as columns. */
    u: Tensor;
    /** The singular values, greatest first. */
    s: Tensor;
    /** The right singular vectors, as rows. */
    vh: Tensor;
  }> {
    const [u, s, vh] = inFloat64("svd", [a], "any", ([m], blame) => spectral.svd(m, blame));
    return namedTuple({ u, s, vh });
  },

  /** A symmetric matrix's eigenvalues, least first, and its eigenvectors as columns. Only its lower triangle is used. */
  eigh(a: TensorLike): NamedTuple<{
    /** The eigenvalues, least first. */
    values: Tensor;
    /** The eigenvectors, as columns. */
    vectors: Tensor;
  }> {
    const [values, vectors] = inFloat64("eigh", [a], "square", ([m], blame) => spectral.eigh(m, blame));
    return namedTuple({ values, vectors });
  },

  /** How many singular values are more than the rounding error of the matrix's dtype, as int64. */
  matrixRank: (a: TensorLike, options: CutoffOptions = {}): Tensor =>
    inFloat64("matrixRank", [a], "any", ([m], blame) => {
      const rcond = rcondFor("matrixRank", options, m, a instanceof Tensor ? EPSILONS[a.dtype] : undefined);
      return [sum(fitting.areSignificant(spectral.svd(m, blame)[1], rcond), { axes: [m.shape.length - 2] })];
    })[0],

  /** NumPy's norms of vectors and matrices. With no options, the Euclidean length of all the elements. */
  norm: (x: TensorLike, options: NormOptions = {}): Tensor =>
    normOf(x, options, (a) => inFloat64("linalg.norm", [a], "any", ([m], blame) => [spectral.svd(m, blame)[1]])[0]),
};

adviseOnNamespace("tensor.linalg", linalg, {
  eig: "eigh(a), which is for symmetric matrices only",
  eigvals: "eigh(a).values, which is for symmetric matrices only",
  eigvalsh: "eigh(a).values",
  svdvals: "svd(a).s",
  cond: "const { s } = svd(a); s.max(-1).div(s.min(-1))",
  solve_triangular: "solve(a, b)",
  vector_norm: "norm(x, { ord, axis })",
  matrix_norm: "norm(x, { ord, axis: [-2, -1] })",
  matrix_power: "a.matmul(a), as many times as needed",
});
