import { checkReal, isFloat, promote, type DType } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { remembering } from "../../graph/eager.js";
import { definePrimitive, type GradientRule, type Primitive } from "../../graph/primitive.js";
import type { Value } from "../../graph/value.js";
import { productDType } from "../../graph/precision.js";
import { broadcastShapes, checkShape, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { stepListener } from "../../graph/steps.js";
import { astype } from "../elementwise/apply.js";
import { add } from "../elementwise/elementwise.js";
import { broadcastTo, expandDims, reshape, swapAxes } from "../shapes/views.js";
import { methodFor } from "./methods.js";
import { outlinesOf, type Product } from "./product.js";

/**
 * NumPy's matmul: leading axes broadcast, and a vector stands for a row on the left or a column on the right. A `bias`
 * has an element for each column of `second`.
 */
export function matmul(first: Value, second: Value, bias?: Value): Value {
  if (stepListener.current) return stepListener.current.note("product", matmul, first, second, bias);
  return rememberedProduct(bias ? [first, second, bias] : [first, second], undefined)[0];
}

const rememberedProduct = remembering(([first, second, bias]) => [productOf(first, second, bias)]);

function productOf(first: Value, second: Value, bias: Value | undefined): Value {
  checkSameDevice("matmul", bias ? [first, second, bias] : [first, second]);
  const refuse = (reason: string): RangeError =>
    new RangeError(`matmul: cannot multiply ${formatShape(first.shape)} by ${formatShape(second.shape)}: ${reason}.`);
  if (first.shape.length === 0 || second.shape.length === 0) throw refuse("use mul() for a scalar");
  const a = first.shape.length === 1 ? expandDims(first, 0) : first;
  const b = second.shape.length === 1 ? expandDims(second, 1) : second;
  const [rows, depth] = a.shape.slice(-2);
  const [otherDepth, columns] = b.shape.slice(-2);
  if (depth !== otherDepth) throw refuse(`the inner lengths, ${depth} and ${otherDepth}, differ`);
  const batch = broadcastShapes([a.shape.slice(0, -2), b.shape.slice(0, -2)]);
  if (!batch) throw refuse("the leading axes do not broadcast");

  const shape = checkShape("matmul", [...batch, ...(a === first ? [rows] : []), ...(b === second ? [columns] : [])]);
  for (const { dtype } of [a, b]) checkReal("matmul", dtype);
  const common = promote("matmul", a.dtype, b.dtype);
  const precision = common === "bool" ? "int32" : productDType(common);
  // Floats are rounded by the product itself, which may do it as it reads them.
  const [left, right] = [a, b].map((operand) =>
    isFloat(operand.dtype) && precision !== "float64" ? operand : astype(operand, precision),
  );
  const params = { precision, dtype: precision };
  if (bias && isFloat(precision)) return reshape(multiply([left, right, bias], params)[0], shape);
  const product = reshape(multiply([left, right], params)[0], shape);
  return bias ? add(product, bias) : product;
}

interface Params {
  readonly precision: DType;
  readonly dtype: DType;
  readonly hasSums?: boolean;
}

function defineProduct(
  describe: (inputs: readonly Value[], params: Params) => Product,
  gradient: GradientRule<Params>,
): Primitive<Params> {
  return definePrimitive<Params>({
    name: "matmul",
    alsoTakes: ["float64"],
    shape: (inputs, params) => outlinesOf(describe(inputs, params)),
    gradient,
    readsAs: (input, { precision }) => (input < 2 ? precision : undefined),
    implementations: [
      (inputs, params) => {
        const product = describe(inputs, params);
        return methodFor(product).run(product);
      },
    ],
    withEpilogue(inputs, params, epilogue) {
      const product = describe(inputs, params);
      return methodFor(product).runWith?.(product, epilogue);
    },
  });
}

const transposed = (value: Value): Value => swapAxes(value, -1, -2);
const isTransposed = ({ form }: Value): boolean =>
  form.kind === "view" && form.strides.at(-2) === 1 && form.strides.at(-1) !== 1;
const rowsOf = ({ shape }: Value): number => sizeOf(shape.slice(0, -1));

/** a × b + bias. Against one matrix, a stack is just more rows, which also makes that matrix's gradient one product. */
const multiply: Primitive<Params> = defineProduct(
  ([a, b, bias], { precision, dtype }) => {
    const isFlat = b.shape.length === 2;
    const batch: Shape = isFlat ? [] : broadcastShapes([a.shape.slice(0, -2), b.shape.slice(0, -2)])!;
    const [rows, depth, columns] = [isFlat ? rowsOf(a) : a.shape.at(-2)!, a.shape.at(-1)!, b.shape.at(-1)!];
    const shape = isFlat ? a.shape.with(-1, columns) : [...batch, rows, columns];
    return { a, b, bias, precision, dtype, shape, batch, transposesLeft: false, hasSums: false, rows, depth, columns };
  },
  ([given], { inputs: [a, b], params: { precision }, wanted }) => {
    const gradient = given!;
    const product = (left: Value, right: Value): Value => multiply([left, right], { precision, dtype: precision })[0];
    // Each gradient is laid out as its operand is, so that undoing a transposition copies nothing.
    const [ofB, ofBias] = !wanted[1]
      ? []
      : b.shape.length === 2
        ? ofMatrix(a, b, gradient, precision, wanted[2])
        : [isTransposed(b) ? transposed(product(transposed(gradient), a)) : product(transposed(a), gradient)];
    const isFlipped = isTransposed(a) && a.shape.length <= b.shape.length;
    const ofA = (): Value =>
      isFlipped ? transposed(product(b, transposed(gradient))) : product(gradient, transposed(b));
    // This one comes last, next to the elementwise work that it may take on.
    return [wanted[0] ? ofA() : undefined, ofB, ofBias ?? gradient].slice(0, wanted.length);
  },
);

/** The gradient of the matrix `b`, and that of the bias if it comes cheaply. A float32 weight's is never rounded. */
function ofMatrix(a: Value, b: Value, gradient: Value, precision: DType, wantsBias: boolean): readonly Value[] {
  const dtype = b.dtype === "float32" ? b.dtype : precision;
  if (!isTransposed(b)) return sumOuterProducts([a, gradient], { precision, dtype });
  const [product, sums] = sumOuterProducts([gradient, a], { precision, dtype, hasSums: wantsBias });
  return [transposed(product), sums];
}

/** aᵀ × b, where all axes but the last count as rows. The second output, if it `hasSums`, is the sum of a's rows. */
const sumOuterProducts: Primitive<Params> = defineProduct(
  ([a, b], { precision, dtype, hasSums = false }) => {
    const [rows, depth, columns] = [a.shape.at(-1)!, rowsOf(a), b.shape.at(-1)!];
    const shape = [rows, columns];
    return {
      a,
      b,
      bias: undefined,
      precision,
      dtype,
      shape,
      batch: [],
      transposesLeft: true,
      hasSums,
      rows,
      depth,
      columns,
    };
  },
  ([gradient, ofSums], { inputs: [a, b], params: { precision }, wanted }) => {
    if (!gradient) return [broadcastTo(ofSums!, a.shape), undefined];
    const params = { precision, dtype: precision };
    return [
      wanted[0] ? multiply([b, transposed(gradient), ...(ofSums ? [ofSums] : [])], params)[0] : undefined,
      wanted[1] ? multiply([a, gradient], params)[0] : undefined,
    ];
  },
);
