// The layers that draw random numbers.

import { add, div, log } from "../../ops/elementwise/elementwise.js";
import type { Message } from "../format/message.js";
import type { Args } from "../run/args.js";
import { call, type Layer, type Settings } from "./layer.js";

const DISTRIBUTIONS: Record<string, (p: Message) => Settings> = {
  Normal: (p) => ({ mean: p.number("mean"), stddev: p.number("stdDev") }),
  Uniform: (p) => ({ low: p.number("minVal"), high: p.number("maxVal") }),
  Bernoulli: (p) => ({ prob: p.number("prob") }),
};

const SHAPES: Record<string, (p: Message, a: Args) => readonly number[]> = {
  Like: (_, a) => a.numeric("x").shape,
  Static: (p) => p.numbers("outputShape"),
  Dynamic: (_, a) => a.numbers("x"),
};

const drawing = Object.entries(DISTRIBUTIONS).flatMap(([distribution, settingsOf]) =>
  Object.entries(SHAPES).map(([form, shapeOf]): [string, Layer] => [
    `random${distribution}${form}`,
    (p) => (a) =>
      call(a, `random_${distribution.toLowerCase()}`, {
        ...settingsOf(p),
        seed: p.number("seed"),
        shape: shapeOf(p, a),
      }),
  ]),
);

export const RANDOM_LAYERS: Record<string, Layer> = {
  ...Object.fromEntries(drawing),
  categoricalDistribution: (p) => (a) => {
    const logits = p.flag("isLogits") ? a.x : log(add(a.x, p.number("eps")));
    const x = div(logits, p.number("temperature") || 1);
    return call(a, "random_categorical", { x, size: p.number("numSamples") || 1, seed: p.number("seed") });
  },
};
