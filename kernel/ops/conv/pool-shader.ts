// Pooling and its gradients, in either layout, with the chain that feeds them inlined and no padded copy. A GPU's thread
// makes one element, and a CPU's a run of one pixel's channels, or of a row if the channels lie apart.

import { viewInLayout } from "../../graph/channels-last.js";
import { liesChannelsLast } from "../../graph/memory-order.js";
import { DTYPES } from "../../graph/dtype.js";
import type { Outline } from "../../graph/primitive.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { Shader } from "../../graph/shaders/shader.js";
import { combineTerms, locate } from "../../graph/shaders/walk.js";
import { sizeOf } from "../../graph/shape.js";
import { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import type { Sliding } from "./sliding.js";
import { declareAxes, overAxis, overRow } from "./window-loops.js";

export interface Averaging extends Sliding {
  /** For each axis, the range of the padded input that counts toward the divisor. */
  readonly counted: readonly (readonly [start: number, end: number])[];
}

/** A result's type while it is being folded, its first value, and MSL for the next from `kept0`, `kept1` and so on. */
type Fold = readonly [type: string, initial: string, next: string];

interface Pooling {
  readonly name: string;
  /** Whether it reads the outputs whose windows cover an input, and not the inputs in an output's window. */
  readonly isBackward: boolean;
  /** They may use the operands' elements, `tap`, which is the place in the window, and `share`. */
  folds(...elements: string[]): readonly Fold[];
}

const RUN = 256;
/** From so many windows up, a row fills vectors as well as channels that lie apart do. */
const LONG_ROW = 8;

const greatest = (x: string): string => `((${x} > kept0) | ((${x} != ${x}) & (kept0 == kept0)))`;

/** The first of several equal elements wins, and NaN is the greatest. */
export const MAX: Pooling = {
  name: "max_pool",
  isBackward: false,
  folds: (x) => [
    ["float", "-INFINITY", `${greatest(x)} ? ${x} : kept0`],
    ["int", "-1", `(${greatest(x)} | (kept1 < 0)) ? tap : kept1`],
  ],
};
export const TO_WINNERS: Pooling = {
  name: "max_pool_gradient",
  isBackward: true,
  folds: (gradient, winner) => [["float", "0", `kept0 + (int(${winner}) == tap ? ${gradient} : 0.0f)`]],
};
export const [AVERAGE, TO_ALL] = ["avg_pool", "avg_pool_gradient"].map((name, at): Pooling => ({
  name,
  isBackward: at === 1,
  folds: (x) => [["float", "0", `kept0 + ${x} * share`]],
}));

function shareOf(shader: Shader, { counted, kernel, stride }: Averaging): string {
  const counts = counted.map(([start, end], axis) => {
    const [least, most] = [shader.scalar(`least${axis}`, "int", start), shader.scalar(`most${axis}`, "int", end)];
    const first = `window${axis} * ${stride[axis]}`;
    return `float(min(${first} + ${kernel[axis]}, ${most}) - max(${first}, ${least}))`;
  });
  return `float share = 1.0f / (${counts.join(" * ")});`;
}

/** The operands have one shape, and the first is a float. Gives as many of the folds as there are `outlines`. */
export function poolByShader(
  pooling: Pooling,
  operands: readonly Value[],
  sliding: Sliding | Averaging,
  outlines: readonly Outline[],
): Value[] {
  const [{ device, shape: source }, { shape }] = [operands[0], outlines[0]];
  const shader = new Shader(device, pooling.name);
  const { serial, index } = shader;
  const last = sliding.kernel.length - 1;
  const isRowwise =
    serial && !liesChannelsLast(operands.at(-1)!) && sliding.output[last] >= Math.min(shape[1], LONG_ROW);
  const channelsLast = serial ? !isRowwise : liesChannelsLast(operands.at(-1)!);
  const fused = new Fused(shader, new Trace(operands[0], operands.slice(1)));
  const variables = operands.map(({ step }) => `v${step}`);
  const results = outlines.map(({ dtype }, at) => shader.result(`out${at}`, dtype, [sizeOf(shape)]));
  const axes = [...sliding.kernel.keys()];
  const stridesOf = (axis: number): number[] => fused.strides.map((strides) => strides[axis]);
  const names = ["image", "c", ...axes.map((axis) => `from${axis}`)];
  const position = combineTerms(
    ...names.map((name, axis) => locate(shader, [{ length: source[axis], strides: stridesOf(axis) }], name)),
  );
  const along = isRowwise ? 2 + last : 1;
  const { before, inside } = fused.aroundLoop(position, stridesOf(along));
  const runs = Math.ceil(shape[along] / RUN);
  shader.scalar("channels", "uint", shape[1]);
  declareAxes(shader, source, shape, sliding);

  const take = (name: string, length: string): string => `${name} = rest % ${length};\nrest /= ${length};\n`;
  const looped = isRowwise ? axes.slice(0, -1) : axes;
  const pixel = looped
    .toReversed()
    .map((axis) => take(`int to${axis}`, `p.target${axis}`))
    .join("");
  const [run, channel] = [
    serial ? take("long run", shader.scalar("runs", "uint", runs)) : "",
    take(`${index} c`, "p.channels"),
  ];
  const folds = pooling.folds(...variables).slice(0, outlines.length);
  const each = (line: (fold: Fold, at: number) => string): string => folds.map(line).join("\n");
  const [slot, length] = [serial ? "[k]" : "", isRowwise ? `p.target${last}` : "p.channels"];
  const eachOwn = (work: string): string =>
    serial ? `for (long k = 0; k < count; k++) {\n${isRowwise ? "" : "long c = first + k;\n"}${work}\n}` : work;
  const fits = looped.map((axis) => `fits${axis}`).join(" && ");
  const share = "counted" in sliding ? shareOf(shader, sliding) : "";
  const tap = `int tap = ${axes.map((axis) => `k${axis} * ${sizeOf(sliding.kernel.slice(axis + 1))}`).join(" + ")};`;
  const fold = `${inside}${each(([type], at) => `${type} kept${at} = folded${at}${slot};`)}
    ${each(([, , next], at) => `${serial ? "" : `if (${fits}) `}folded${at}${slot} = ${next};`)}`;
  const body = `
    uint rest = id;
    ${isRowwise ? run + pixel + channel : serial ? run + pixel : channelsLast ? channel + pixel : pixel + channel}${index} image = rest;
    ${serial ? `long first = run * ${RUN}, count = min(long(${length}) - first, long(${RUN}));` : ""}
    ${each(([type], at) => `${type} folded${at}${serial ? `[${RUN}]` : ""};`)}
    ${eachOwn(each(([, initial], at) => `folded${at}${slot} = ${initial};`))}
    ${looped.map((axis) => overAxis(sliding, axis, pooling.isBackward)).join("\n")}
      ${serial ? fits && `if (!(${fits})) continue;` : "// Loads that depend on no branch are all in flight at once."}
      ${looped.map((axis) => `${index} from${axis} = fits${axis} ? place${axis} : 0;`).join("\n")}
      ${isRowwise ? before + overRow(sliding, pooling.isBackward, `${tap}\n${share}\n${fold}`) : `${tap}\n${share}\n${before}${eachOwn(fold)}`}
    ${looped.map(() => "}").join("\n")}
    ${serial ? `long start = long(id / p.runs) * ${length} + first;` : ""}
    ${eachOwn(each((_, at) => `out${at}[${serial ? "start + k" : "id"}] = ${DTYPES[outlines[at].dtype].stored}(folded${at}${slot});`))}`;
  if (serial)
    shader.runThreads(
      body,
      (sizeOf(shape) / shape[along]) * runs,
      Math.min(shape[along], RUN) * sizeOf(sliding.kernel),
    );
  else shader.runThreads(body, sizeOf(shape));
  return results.map((result) => viewInLayout(result, shape, channelsLast));
}
