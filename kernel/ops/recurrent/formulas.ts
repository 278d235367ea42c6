// PyTorch's LSTM and GRU, for one unit at one step. For a gradient, the forward pass keeps its slopes, which leaves
// only products to the backward pass.

import { elementOf as at, type Formula } from "./sweep.js";

export interface Formulas {
  /** Reads `given`, which is the weighed input, and a GRU's hidden `bias`. Writes `outputs`. */
  readonly forward: Formula;
  /** The same, but it also writes `slopes`. */
  readonly training: Formula;
  /** Reads `slopes` and `of_outputs`. Writes `of_given`. Its `left` is the gradient of the forward pass's sums. */
  readonly backward: Formula;
}

const sigmoid = (x: string): string => `1.0f / (1.0f + exp(-(${x})))`;

const storing = (array: string, parts: readonly string[]): string =>
  parts.map((value, part) => `${at(array, parts.length, part)} = ${value};`).join("\n");

function withSlopes(forward: Formula, slopes: readonly string[]): Pick<Formulas, "forward" | "training"> {
  const code = `${forward.code}\n${storing("slopes", slopes)}`;
  return { forward, training: { ...forward, code, writes: { ...forward.writes, slopes: slopes.length } } };
}

function lstm(): Formulas {
  const gate = (part: number): string => `${at("given", 4, part)} + sums[${part}]`;
  const slope = (part: number): string => at("slopes", 6, part);
  const code = `
    float i = ${sigmoid(gate(0))};
    float f = ${sigmoid(gate(1))};
    float g = tanh(${gate(2)});
    float o = ${sigmoid(gate(3))};
    float c = f * state + i * g, squashed = tanh(c);
    ${at("cells")} = c;
    ${at("outputs")} = o * squashed;`;
  const slopes = [
    "g * i * (1.0f - i)",
    "state * f * (1.0f - f)",
    "i * (1.0f - g * g)",
    "squashed * o * (1.0f - o)",
    "o * (1.0f - squashed * squashed)",
    "f",
  ];
  return {
    ...withSlopes({ code, writes: { outputs: 1, cells: 1 }, left: "outputs", states: "cells" }, slopes),
    backward: {
      code: `
        float of_h = ${at("of_outputs")} + sums[0], of_c = state + of_h * ${slope(4)};
        ${storing("of_given", [...[0, 1, 2].map((part) => `of_c * ${slope(part)}`), `of_h * ${slope(3)}`])}
        ${at("carried")} = of_c * ${slope(5)};`,
      writes: { of_given: 4, carried: 1 },
      left: "of_given",
      states: "carried",
    },
  };
}

function gru(): Formulas {
  const recalled = (part: number): string => `(sums[${part}] + bias[${part} * hidden + unit])`;
  const slope = (part: number): string => at("slopes", 5, part);
  const code = `
    float r = ${sigmoid(`${at("given", 3, 0)} + ${recalled(0)}`)};
    float z = ${sigmoid(`${at("given", 3, 1)} + ${recalled(1)}`)};
    float recalled = ${recalled(2)}, n = tanh(${at("given", 3, 2)} + r * recalled);
    ${at("outputs")} = (1.0f - z) * n + z * state;`;
  const slopes = ["recalled * r * (1.0f - r)", "(state - n) * z * (1.0f - z)", "(1.0f - z) * (1.0f - n * n)", "r", "z"];
  return {
    ...withSlopes({ code, writes: { outputs: 1 }, left: "outputs", states: "outputs" }, slopes),
    backward: {
      code: `
        float of_h = ${at("of_outputs")} + sums[0] + state, of_n = of_h * ${slope(2)};
        float of_r = of_n * ${slope(0)}, of_z = of_h * ${slope(1)};
        ${storing("of_given", ["of_r", "of_z", "of_n"])}
        ${storing("of_sums", ["of_r", "of_z", `of_n * ${slope(3)}`])}
        ${at("carried")} = of_h * ${slope(4)};`,
      writes: { of_given: 3, of_sums: 3, carried: 1 },
      left: "of_sums",
      states: "carried",
    },
  };
}

export const FORMULAS = { LSTM: lstm(), GRU: gru() };
