// The portable product. It rounds its operands as it reads them, and does any epilogue, so a small layer is one launch.

import { DTYPES, isFloat } from "../../graph/dtype.js";
import { SOURCE, type Epilogue } from "../../graph/epilogue.js";
import { asStrided, stored } from "../../graph/evaluate.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { Shader } from "../../graph/shaders/shader.js";
import { combineTerms, locate, planWalk } from "../../graph/shaders/walk.js";
import { broadcastStrides, sizeOf, type Shape } from "../../graph/shape.js";
import { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { matricesOf, type Method, type Product } from "./product.js";

const THREADS = 256;

/**
 * The side of a threadgroup's tile, of which each thread holds 4 × 4. A small tile takes few threads, so several teams
 * share the depth. That keeps a GPU busy on a product with few elements.
 */
function tileOf({ precision, batch, rows, columns }: Product): number {
  const tiles = (side: number): number => sizeOf(batch) * Math.ceil(rows / side) * Math.ceil(columns / side);
  return !isFloat(precision) || tiles(64) >= 192 ? 64 : tiles(32) >= 96 ? 32 : 16;
}

/** Passes a stack of matrices as `name`, and gives the strides of the stack over `batch`. `along` is the depth's axis. */
function passMatrices(shader: Shader, name: string, value: Value, batch: Shape, along: -1 | -2): number[] {
  const { base, strides, offset } = asStrided(value);
  shader.input(name, base);
  shader.position(`${name}_start`, offset);
  shader.position(`${name}_along`, strides.at(along)!);
  shader.position(`${name}_across`, strides.at(-3 - along)!);
  return broadcastStrides(value.shape.slice(0, -2), strides, batch);
}

/** Declares the result, and gives the MSL that stores `total`, the sum for `row` and `column`. */
function passResult(shader: Shader, { bias, dtype, shape }: Product, epilogue?: Epilogue): [Value, string] {
  if (bias) shader.input("bias", stored(bias));
  let element = `${DTYPES[dtype].stored}(total${bias ? " + float(bias[column])" : ""})`;
  let steps = "";
  if (epilogue) {
    const fused = new Fused(shader, new Trace(epilogue.result), { isStored: true });
    const located = locate(shader, planWalk(shape, shape.keys(), fused.strides), "at");
    const { before, inside } = fused.aroundLoop(combineTerms(located), []);
    steps = `${DTYPES[dtype].computed} ${SOURCE} = ${element};\n${located.setup}${before}${inside}`;
    element = `${DTYPES[epilogue.result.dtype].stored}(${fused.result})`;
  }
  const store = `if (row < p.rows && column < p.columns) {
    ${shader.index} at = (matrix * p.rows + row) * p.columns + column;
    ${steps}out[at] = ${element};
  }`;
  return [shader.result("out", epilogue?.result.dtype ?? dtype, shape), store];
}

function run(product: Product, epilogue?: Epilogue): Value[] {
  const { precision, batch, rows, depth, columns, hasSums } = product;
  const [a, b] = matricesOf(product, ({ form }) => form.kind !== "computed");
  // Unsigned sums wrap, and have the same low bits as signed ones.
  const type = isFloat(precision) ? "float" : DTYPES[precision].bytes === 8 ? "ulong" : "uint";
  const tile = tileOf(product);
  const [quads, loaders, loads] = [tile / 4, THREADS / tile, tile === 64 ? 4 : 8];
  const [teams, slab, pitch] = [THREADS / quads ** 2, loaders * loads, tile + 4];
  const shader = new Shader(a.device, "matmul");
  const stacks = [passMatrices(shader, "a", a, batch, -1), passMatrices(shader, "b", b, batch, -2)];
  const { setup, terms } = locate(shader, planWalk(batch, batch.keys(), stacks), "matrix");
  const [result, store] = passResult(shader, product, epilogue);
  const sums = hasSums ? [shader.result("row_sums", "float32", [rows])] : [];
  const [down, across] = [Math.ceil(rows / tile), Math.ceil(columns / tile)];
  shader.positions({ rows, depth, columns, down, across });

  const operands = [
    { name: "a", dtype: a.dtype, corner: "top", length: "p.rows", stack: terms[0], place: 0 },
    { name: "b", dtype: b.dtype, corner: "first", length: "p.columns", stack: terms[1], place: slab * pitch },
  ];
  const eachOperand = (write: (operand: (typeof operands)[0]) => string): string => operands.map(write).join("\n");
  const unrolled = (index: string, count: number, inside: string): string =>
    `#pragma unroll\nfor (uint ${index} = 0; ${index} < ${count}; ${index}++) {\n${inside}\n}`;
  const barrier = "threadgroup_barrier(mem_flags::mem_threadgroup);";
  const place = eachOperand(
    ({ name: m, dtype, corner, length, stack }) => `
    uint ${m}_k = p.${m}_along == 1 ? lane % ${loaders} : lane / ${tile}, ${m}_own = p.${m}_along == 1 ? lane / ${loaders} : lane % ${tile};
    ${shader.index} ${m}_line = p.${m}_start${stack} + min(${corner} + ${m}_own, uint(${length} - 1)) * p.${m}_across;
    ${DTYPES[dtype].stored} ${m}_next[${loads}];`,
  );
  const load = (from: string): string =>
    unrolled(
      "j",
      loads,
      eachOperand(
        ({ name: m }) =>
          `${m}_next[j] = ${m}[${m}_line + min(${from} + ${m}_k + j * ${loaders}, uint(p.depth - 1)) * p.${m}_along];`,
      ),
    );
  const stage = eachOperand(({ name: m, dtype, place: start }) => {
    const element = dtype === precision ? `${m}_next[j]` : `${DTYPES[precision].stored}(float(${m}_next[j]))`;
    return `${type} ${m}_term = done + ${m}_k + j * ${loaders} < p.depth ? ${type}(${element}) : ${type}(0);
      words[${start} + (${m}_k + j * ${loaders}) * ${pitch} + ${m}_own] = ${m}_term;`;
  });
  const addRowSums = `
    words[a_k * ${tile} + a_own] = row_sum;
    ${barrier}
    if (first == 0 && lane < ${tile} && top + lane < p.rows) {
      float total = 0;
      for (uint k = 0; k < ${loaders}; k++) total += words[k * ${tile} + lane];
      row_sums[top + lane] = total;
    }
    ${barrier}`;
  const storeOwn = unrolled(
    "r",
    4,
    unrolled("c", 4, `uint row = top + 4 * y + r, column = first + 4 * x + c;\n${type} total = sums[r][c];\n${store}`),
  );
  const storeJoined = `
    ${unrolled("r", 4, `staged[(team * ${tile} + 4 * y + r) * ${quads} + x] = sums[r];`)}
    ${barrier}
    ${unrolled(
      "j",
      tile ** 2 / THREADS,
      `uint item = lane + j * ${THREADS}, row = top + item / ${tile}, column = first + item % ${tile};
      ${type} total = words[item];
      for (uint other = 1; other < ${teams}; other++) total += words[other * ${tile ** 2} + item];
      ${store}`,
    )}`;

  const body = `
    // A slab of each matrix, by depth. The rows are padded, so that threads which fill one column use many banks.
    threadgroup ${type}4 staged[${(slab * pitch) / 2}];
    threadgroup ${type}* words = (threadgroup ${type}*)staged;
    uint first = group % p.across * ${tile}, top = group / p.across % p.down * ${tile}, matrix = group / p.across / p.down;
    uint x = lane % ${quads}, y = lane / ${quads} % ${quads}, team = lane / ${quads ** 2};
    ${setup}
    // Each thread reads along one row or column, and its neighbours follow whichever axis is contiguous.
    ${place}
    ${type}4 sums[4] = {};
    ${hasSums ? "float row_sum = 0;" : ""}
    ${load("0u")}
    for (uint done = 0; done < p.depth; done += ${slab}) {
      ${unrolled("j", loads, `${stage}${hasSums ? "\nrow_sum += a_term;" : ""}`)}
      ${barrier}
      // The next slab arrives while this one is multiplied.
      if (done + ${slab} < p.depth) {
        ${load(`done + ${slab}`)}
      }
      ${unrolled(
        "j",
        slab / teams,
        `uint k = j * ${teams} + team;
        ${type}4 left = staged[k * ${pitch / 4} + y], right = staged[(${slab} + k) * ${pitch / 4} + x];
        ${unrolled("r", 4, "sums[r] += left[r] * right;")}`,
      )}
      ${barrier}
    }
    ${hasSums ? addRowSums : ""}
    ${teams === 1 ? storeOwn : storeJoined}`;
  shader.runGroups(body, sizeOf(batch) * down * across, THREADS);
  return [result, ...sums];
}

export const BY_SHADER: Method = { suits: () => true, run, runWith: (product, epilogue) => run(product, epilogue)[0] };
