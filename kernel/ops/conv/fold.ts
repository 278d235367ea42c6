import { stored } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { Shader } from "../../graph/shaders/shader.js";
import { checkShape, sizeOf, type Shape } from "../../graph/shape.js";
import type { Sliding } from "./sliding.js";

const SERIAL = `
  long volume = p.length_z * p.length_y * p.length_x, from = id * p.window_elements;
  device float* plane = out + id * volume;
  for (long i = 0; i < volume; i++) plane[i] = 0;
  for (long kz = 0; kz < p.kernel_z; kz++) for (long ky = 0; ky < p.kernel_y; ky++) for (long kx = 0; kx < p.kernel_x; kx++) {
    for (long z = 0; z < p.output_z; z++) for (long y = 0; y < p.output_y; y++, from += p.output_x) {
      long row = (z * p.stride_z + kz * p.dilation_z) * p.length_y + y * p.stride_y + ky * p.dilation_y;
      device float* to = plane + row * p.length_x + kx * p.dilation_x;
      if (p.stride_x == 1) for (long x = 0; x < p.output_x; x++) to[x] += float(windows[from + x]);
      else for (long x = 0; x < p.output_x; x++) to[x * p.stride_x] += float(windows[from + x]);
    }
  }`;

/** Opens a loop over the kernel offsets whose window, at position `o`, covers this coordinate. */
export const covering = (axis: string): string => `
  for (uint k${axis} = 0; k${axis} < p.kernel_${axis} && k${axis} * p.dilation_${axis} <= ${axis}; k${axis}++) {
    uint start_${axis} = ${axis} - k${axis} * p.dilation_${axis}, o${axis} = start_${axis} / p.stride_${axis};
    if (o${axis} * p.stride_${axis} != start_${axis} || o${axis} >= p.output_${axis}) continue;`;

const COOPERATIVE = `
  uint x = id % p.length_x, y = id / p.length_x % p.length_y, rest = id / p.length_x / p.length_y;
  uint z = rest % p.length_z, from = rest / p.length_z * p.window_elements;
  float total = 0;
  ${covering("z")}${covering("y")}${covering("x")}
    uint offset = (kz * p.kernel_y + ky) * p.kernel_x + kx;
    total += float(windows[from + ((offset * p.output_z + oz) * p.output_y + oy) * p.output_x + ox]);
  }
  }
  }
  out[id] = total;`;

/** Adds windows of shape […, kernel, output] into float32 planes of shape […, lengths]. */
export function addWindows(windows: Value, { kernel, output, stride, dilation }: Sliding, lengths: Shape): Value {
  const lead = windows.shape.slice(0, -2 * lengths.length);
  const shader = new Shader(windows.device, "add_windows");
  shader.input("windows", stored(windows));
  const result = shader.result("out", "float32", checkShape("A sliding window", [...lead, ...lengths]));
  for (const [name, numbers] of Object.entries({ kernel, output, stride, dilation, length: lengths })) {
    ["x", "y", "z"].forEach((axis, index) => shader.position(`${name}_${axis}`, numbers.at(-1 - index) ?? 1));
  }
  const elements = sizeOf(kernel) * sizeOf(output);
  shader.position("window_elements", elements);
  if (shader.serial) shader.runThreads(SERIAL, sizeOf(lead), elements);
  else shader.runThreads(COOPERATIVE, result.size);
  return result;
}
