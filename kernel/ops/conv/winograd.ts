// Winograd's F(4 × 4, 3 × 3) for a GPU: shaders transform tiles into 36 planes, and a stack of products does the rest with
// a quarter of the multiplications. native/routines/conv-winograd.h does the same within a CPU's cache.

import { storedInLayout, viewInLayout } from "../../graph/channels-last.js";
import { stored } from "../../graph/evaluate.js";
import { Shader } from "../../graph/shaders/shader.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import { tidily, type Value } from "../../graph/value.js";
import { matmul } from "../matmul/matmul.js";
import { swapAxes } from "../shapes/views.js";
import type { Convolution } from "./sliding.js";
import { productOverRows } from "./split-product.js";

type Matrix = readonly (readonly number[])[];

/** Infinity is the sixth point. These round less than ±1 and ±2 do. */
const POINTS = [0, 0.625, -0.625, 1.5, -1.5];
const PLANES = 36;
/** With fewer tiles, transforming the weights costs more than it saves. */
const LEAST_TILES = 16;

/** The coefficients of the polynomial with these roots, from the constant up. */
function withRoots(roots: readonly number[]): number[] {
  const times = (terms: number[], root: number): number[] =>
    terms.map((term, at) => (terms[at - 1] ?? 0) - root * term);
  return roots.reduce(times, [1, 0, 0, 0, 0, 0]);
}

/** From a polynomial's coefficients to its values, each divided by `divisor`. */
function evaluating(terms: number, divisor: (point: number) => number): Matrix {
  const powers = [...Array(terms).keys()];
  return [
    ...POINTS.map((point) => powers.map((power) => point ** power / divisor(point))),
    powers.map((power) => Number(power === terms - 1)),
  ];
}

const othersThan = (point: number): number[] => POINTS.filter((other) => other !== point);
const transposed = (matrix: Matrix): Matrix => matrix[0].map((_, column) => matrix.map((row) => row[column]));

const OF_INPUT: Matrix = [...POINTS.map((point) => withRoots(othersThan(point))), withRoots(POINTS)];
const OF_OUTPUT = evaluating(4, () => 1);
const OF_WEIGHT = evaluating(3, (point) => sizeOf(othersThan(point).map((other) => point - other)));

const eachOf = (name: string, count: number): string =>
  `#pragma unroll\nfor (uint ${name} = 0; ${name} < ${count}; ${name}++)`;

/** A body that applies the matrix along both axes. `read` is the element at `row` and `column`, and `write` stores `value` there. */
function transforming(matrix: Matrix, read: string, write: string): string {
  const [outputs, inputs] = [matrix.length, matrix[0].length];
  const applied = (from: (at: number) => string, to: (at: number) => string): string =>
    matrix
      .map((row, at) => {
        const terms = row.flatMap((factor, term) =>
          factor === 0 ? [] : [`${factor.toExponential(9)}f * ${from(term)}`],
        );
        return `${to(at)} = ${terms.join(" + ")};`;
      })
      .join("\n");
  return `
    float given[${inputs}][${inputs}], down[${outputs}][${inputs}], across[${outputs}];
    ${eachOf("row", inputs)} {
      ${eachOf("column", inputs)} {
        ${read}
      }
    }
    ${eachOf("column", inputs)} {
      ${applied(
        (at) => `given[${at}][column]`,
        (at) => `down[${at}][column]`,
      )}
    }
    ${eachOf("row", outputs)} {
      ${applied(
        (at) => `down[row][${at}]`,
        (at) => `across[${at}]`,
      )}
      ${eachOf("column", outputs)} {
        ${write}
      }
    }`;
}

const IN_PLANE = "(row * 6 + column) * p.plane + id";
const FROM_PLANES = `given[row][column] = in[${IN_PLANE}];`;
const TO_PLANES = `out[${IN_PLANE}] = across[column];`;
const TILE = `
  uint tile = id / p.channels, line = tile / p.across, image = line / p.down;
  // A coordinate in the padding wraps around, to past the end.
  uint top = (line - image * p.down) * 4 - p.top, side = (tile - line * p.across) * 4 - p.side;
  uint corner = ((image * p.height + top) * p.length + side) * p.channels + id - tile * p.channels;`;
const IS_INSIDE = "top + row < p.height && side + column < p.length";
const IN_IMAGE = "corner + (row * p.length + column) * p.channels";
const FROM_IMAGE = `given[row][column] = ${IS_INSIDE} ? in[${IN_IMAGE}] : 0.0f;`;

const INPUT_TO_PLANES = TILE + transforming(OF_INPUT, FROM_IMAGE, TO_PLANES);
const OUTPUT_TO_PLANES = TILE + transforming(OF_OUTPUT, FROM_IMAGE, TO_PLANES);
const PLANES_TO_OUTPUT =
  TILE + transforming(transposed(OF_OUTPUT), FROM_PLANES, `if (${IS_INSIDE}) out[${IN_IMAGE}] = across[column];`);
const WEIGHT_TO_PLANES = transforming(
  OF_WEIGHT,
  "given[row][column] = in[id * 9 + (p.is_mirrored ? 8 - row * 3 - column : row * 3 + column)];",
  TO_PLANES,
);
const PLANES_TO_WEIGHT = transforming(
  transposed(OF_WEIGHT),
  FROM_PLANES,
  "out[id * 9 + row * 3 + column] = across[column];",
);

/** A thread takes one element of each plane. */
function transform(
  body: string,
  input: Value,
  shape: Shape,
  settings: { plane: number } & Record<string, number>,
): Value {
  const shader = new Shader(input.device, "winograd");
  shader.input("in", input);
  const result = shader.result("out", "float32", shape);
  shader.positions(settings);
  shader.runThreads(body, settings.plane);
  return result;
}

const tilesAlong = (lengths: Shape): number[] => lengths.map((length) => Math.ceil(length / 4));

/** The tiles cover `target`, and the first starts at minus `padding`. */
function tiling(
  [images, channels, height, length]: Shape,
  target: Shape,
  [top, side]: Shape = [0, 0],
): { plane: number } & Record<string, number> {
  const [down, across] = tilesAlong(target);
  return { plane: images * down * across * channels, channels, height, length, down, across, top, side };
}

/** [planes, tiles, channels] */
function toPlanes(body: string, image: Value, target: Shape, padding?: Shape): Value {
  const [settings, channels] = [tiling(image.shape, target, padding), image.shape[1]];
  return transform(body, storedInLayout(image, true), [PLANES, settings.plane / channels, channels], settings);
}

/** Whether it saves work on a target of these lengths. Its rounding errors are a few times those of plain sums. */
export function suitsWinograd(
  images: number,
  [filters, channels]: Shape,
  conv: Convolution,
  target: Shape,
  leastTiles: number = LEAST_TILES,
): boolean {
  const tiles = sizeOf(tilesAlong(target));
  return (
    conv.kernel.every((length) => length === 3) &&
    sizeOf([...conv.stride, ...conv.dilation, conv.groups]) === 1 &&
    Math.min(filters, channels) >= 16 &&
    images * tiles >= leastTiles &&
    sizeOf(target) >= 6 * tiles &&
    PLANES * Math.max(images * tiles, channels) * Math.max(filters, channels) < 2 ** 31
  );
}

/** The convolution of `source`, or going backward the gradient of its input. `shape` is that of the result. */
export function convolveByWinograd(
  source: Value,
  weight: Value,
  conv: Convolution,
  shape: Shape,
  isBackward: boolean,
): Value {
  const [filters, channels] = weight.shape;
  const padding = conv.padding.map(([before]) => (isBackward ? 2 - before : before));
  const products = tidily(() => {
    const settings = { plane: filters * channels, is_mirrored: Number(isBackward) };
    const weights = transform(WEIGHT_TO_PLANES, stored(weight), [PLANES, filters, channels], settings);
    const tiles = toPlanes(INPUT_TO_PLANES, source, shape.slice(2), padding);
    return stored(matmul(tiles, isBackward ? weights : swapAxes(weights, 1, 2)));
  });
  return viewInLayout(
    transform(PLANES_TO_OUTPUT, products, [sizeOf(shape)], tiling(shape, shape.slice(2))),
    shape,
    true,
  );
}

export function weightGradientByWinograd(input: Value, gradient: Value, conv: Convolution, shape: Shape): Value {
  const padding = conv.padding.map(([before]) => before);
  const inputs = toPlanes(INPUT_TO_PLANES, input, conv.output, padding);
  const products = productOverRows(toPlanes(OUTPUT_TO_PLANES, gradient, conv.output), inputs);
  return transform(PLANES_TO_WEIGHT, stored(products), shape, { plane: shape[0] * shape[1] });
}
