// MSL that visits the elements of a source that one element of a target depends on. Going forward those are the inputs in
// an output's window, and going backward the outputs whose windows cover an input.

import type { Shader } from "../../graph/shaders/shader.js";
import type { Shape } from "../../graph/shape.js";
import { reachOf, type Sliding } from "./sliding.js";

/** The scalars that the loops read. */
export function declareAxes(shader: Shader, source: Shape, target: Shape, { padding }: Sliding): void {
  padding.forEach(([before], axis) => {
    shader.scalar(`source${axis}`, "uint", source[2 + axis]);
    shader.scalar(`target${axis}`, "uint", target[2 + axis]);
    shader.scalar(`before${axis}`, "int", before);
  });
}

/**
 * Opens a loop along one axis, for the target's coordinate `to`. It gives the source's `place`, whether that `fits`, and
 * the tap `k` of which `window`; each name ends in the axis. The window's sizes are constants, so it unrolls.
 */
export function overAxis(sliding: Sliding, axis: number, isBackward: boolean): string {
  const [kernel, stride, dilation] = [sliding.kernel[axis], sliding.stride[axis], sliding.dilation[axis]];
  const reach = reachOf(sliding, axis);
  const unrolling = kernel <= 9 ? "#pragma unroll\n" : "";
  if (!isBackward) {
    return `${unrolling}for (int k${axis} = 0; k${axis} < ${kernel}; k${axis}++) {
      int window${axis} = to${axis}, place${axis} = to${axis} * ${stride} + k${axis} * ${dilation} - p.before${axis};
      bool fits${axis} = uint(place${axis}) < p.source${axis};`;
  }
  return `${unrolling}for (int j${axis} = 0; j${axis} < ${Math.ceil(reach / stride)}; j${axis}++) {
    int window${axis} = (to${axis} + p.before${axis}) / ${stride} - j${axis}, place${axis} = window${axis};
    int inside${axis} = to${axis} + p.before${axis} - window${axis} * ${stride}, k${axis} = inside${axis} / ${dilation};
    bool fits${axis} = uint(place${axis}) < p.source${axis} && inside${axis} < ${reach} && inside${axis} % ${dilation} == 0;`;
}

/**
 * Loops for a CPU thread that makes `count` elements along the last axis, from `first` on. For each tap, `work` runs on
 * the windows in which it meets both the source and that run, and sees element `k` of the run and `from` of the source.
 */
export function overRow(sliding: Sliding, isBackward: boolean, work: string): string {
  const axis = sliding.kernel.length - 1;
  const [kernel, stride, dilation] = [sliding.kernel[axis], sliding.stride[axis], sliding.dilation[axis]];
  const [run, source] = [
    ["first", "first + count"],
    ["0l", `long(p.source${axis})`],
  ];
  const [windows, inputs] = isBackward ? [source, run] : [run, source];
  const firstReaching = (input: string): string => `max(${input} - shift + ${stride - 1}, 0l) / ${stride}`;
  const input = `w * ${stride} + shift`;
  return `for (int k${axis} = 0; k${axis} < ${kernel}; k${axis}++) {
      long shift = k${axis} * ${dilation} - p.before${axis}, end = min(${windows[1]}, ${firstReaching(inputs[1])});
      for (long w = max(${windows[0]}, ${firstReaching(inputs[0])}); w < end; w++) {
        int window${axis} = int(w);
        long k = ${isBackward ? input : "w"} - first, from${axis} = ${isBackward ? "w" : input};
        ${work}
      }
    }`;
}
