// A sweep on a GPU. One shader does a step's product and its cell, unless the product is large enough for a library.

import { stored } from "../../graph/evaluate.js";
import { Shader } from "../../graph/shaders/shader.js";
import { scoped, tidily, type Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { matmul } from "../matmul/matmul.js";
import { padWith } from "../shapes/pad.js";
import { slice } from "../shapes/slice.js";
import { reshape, swapAxes, transpose } from "../shapes/views.js";
import { arraysOf, type Formula, type Sweep } from "./sweep.js";

/** A threadgroup's threads, and the rows and units that it takes at a time. */
const [THREADS, ROWS, UNITS] = [256, 4, 16];
/** One threadgroup goes through this many units sooner than another launch could start. */
const MOST_IN_ONE_LAUNCH = 64;
/** From here on, a product that reads the weight once for all rows repays a second launch. */
const FOR_A_LIBRARY = { rows: 16, multiplications: 2 ** 26 };

const TIMES = `
  uint time = p.reversed != 0 ? p.steps - 1 - step : step, before = p.reversed != 0 ? time + 1 : time - 1;`;

const lines = (count: number, line: (at: number) => string): string =>
  Array.from({ length: count }, (_, at) => line(at)).join("\n");

function cellOf({ code, states }: Formula): string {
  return `
    uint hidden = p.hidden, line = time * p.batch + row;
    float state = step == 0 ? first_state[row * hidden + unit] : ${states}[(before * p.batch + row) * hidden + unit];
    ${code}`;
}

/** A thread takes four columns and a share of the depth. The shares meet in threadgroup memory. */
function fusedBody(formula: Formula, sums: number): string {
  const columns = sums * UNITS;
  const [across, shares] = [columns / 4, Math.floor(THREADS / (columns / 4))];
  return `
    threadgroup float partials[${shares * ROWS * columns}];
    uint first_row = group / p.spans * ${ROWS}, first_block = group % p.spans * p.span;
    uint share = lane / ${across}, column = lane % ${across} * 4;
    for (uint step = p.first_step; step < p.end_step; step++) {
      ${TIMES}
      uint depth = step == 0 ? p.first_depth : p.depth;
      device const float* left = first_left;
      if (step > 0) left = ${formula.left} + before * p.batch * p.depth;
      for (uint block = first_block; block < first_block + p.span; block++) {
        if (share < ${shares}) {
          uint start = ((block * ${sums} + column / ${UNITS}) * p.depth * ${UNITS} + column % ${UNITS}) / 4;
          ${lines(ROWS, (r) => `uint row${r} = min(first_row + ${r}, uint(p.batch) - 1) * p.depth;`)}
          ${lines(ROWS, (r) => `float4 total${r} = float4(0.0f);`)}
          #pragma unroll 4
          for (uint k = share; k < depth; k += ${shares}) {
            float4 four = ((device const float4*)weights)[start + k * ${UNITS / 4}];
            ${lines(ROWS, (r) => `total${r} += left[row${r} + k] * four;`)}
          }
          ${lines(ROWS, (r) => lines(4, (c) => `partials[(share * ${ROWS} + ${r}) * ${columns} + column + ${c}] = total${r}[${c}];`))}
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint row = first_row + lane / ${UNITS}, unit = block * ${UNITS} + lane % ${UNITS};
        if (lane < ${ROWS * UNITS} && row < p.batch && unit < p.hidden) {
          float sums[${sums}] = {};
          for (uint each = 0; each < ${shares}; each++) {
            uint at = (each * ${ROWS} + lane / ${UNITS}) * ${columns} + lane % ${UNITS};
            ${lines(sums, (s) => `sums[${s}] += partials[at + ${s * UNITS}];`)}
          }
          ${cellOf(formula)}
        }
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
      }
    }`;
}

function cellBody(formula: Formula, sums: number): string {
  return `
    uint step = p.first_step, row = id / p.hidden, unit = id % p.hidden;
    ${TIMES}
    float sums[${sums}] = {};
    if (step > 0 || p.first_depth > 0) {
      ${lines(sums, (s) => `sums[${s}] = float(products[(row * ${sums} + ${s}) * p.hidden + unit]);`)}
    }
    ${cellOf(formula)}`;
}

/** The weight as [blocks, sums, depth, units], so that a threadgroup reads it as a stream. */
function packed(weight: Value): Value {
  const [sums, depth, hidden] = weight.shape;
  const blocks = Math.ceil(hidden / UNITS);
  const widths = weight.shape.map((_, axis): [number, number] => [0, axis === 2 ? blocks * UNITS - hidden : 0]);
  return tidily(() =>
    stored(widen(transpose(reshape(padWith(weight, widths, 0), [sums, depth, blocks, UNITS]), [2, 0, 1, 3]))),
  );
}

export function sweepByShader(sweep: Sweep): Record<string, Value> {
  const { formula, weight, precision, firstLeft, firstState, steps, isReversed } = sweep;
  const [[sums, depth, hidden], [batch]] = [weight.shape, firstState.shape];
  const { inputs, outputs } = arraysOf(sweep);
  const shaderFor = (step: number, more: Record<string, Value>): Shader => {
    const shader = new Shader(weight.device, "recurrent");
    for (const [name, value] of Object.entries({ ...more, ...inputs })) shader.input(name, value);
    for (const [name, value] of Object.entries(outputs)) shader.output(name, value);
    shader.positions({ steps, batch, depth, hidden, reversed: Number(isReversed) });
    shader.positions({ first_step: step, first_depth: firstLeft ? depth : 0 });
    return shader;
  };

  if (batch >= FOR_A_LIBRARY.rows && batch * weight.size >= FOR_A_LIBRARY.multiplications) {
    const right = reshape(swapAxes(weight, 0, 1), [depth, sums * hidden]);
    const [matrix, body] = [reshape(stored(astype(right, precision)), right.shape), cellBody(formula, sums)];
    for (let step = 0; step < steps; step++) {
      scoped(() => {
        const left = step > 0 ? slice(outputs[formula.left], [isReversed ? steps - step : step - 1]) : firstLeft;
        const products = stored(left ? matmul(astype(left, precision), matrix) : matrix);
        shaderFor(step, { products }).runThreads(body, batch * hidden);
      });
    }
    return outputs;
  }

  const [weights, body, blocks] = [packed(weight), fusedBody(formula, sums), Math.ceil(hidden / UNITS)];
  const [span, launchSteps] = hidden <= MOST_IN_ONE_LAUNCH ? [blocks, steps] : [1, 1];
  for (let step = 0; step < steps; step += launchSteps) {
    const shader = shaderFor(step, { weights });
    shader.positions({ end_step: step + launchSteps, span, spans: blocks / span });
    shader.runGroups(body, (blocks / span) * Math.ceil(batch / ROWS), THREADS);
  }
  return outputs;
}
