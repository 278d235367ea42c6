// Combining one number from each of the threads that share a row.

export const MAX_LANES = 1024;

/** The fewest threads, as a power of two, that leave each no more than `share` of `length` elements. */
export function lanesFor(length: number, share: number, most: number): number {
  return Math.min(2 ** Math.ceil(Math.log2(Math.ceil(length / share))), most);
}

/** MSL that calls one of the shuffles on a variable of any type. Metal shuffles neither bool nor 64-bit types. */
export function shuffled(shuffle: string, variable: string, type: string, by: string): string {
  return /(long|double|float2)$/.test(type)
    ? `as_type<${type}>(${shuffle}(as_type<uint2>(${variable}), ${by}))`
    : `${type}(${shuffle}(${type === "float" ? variable : `int(${variable})`}, ${by}))`;
}

/**
 * MSL that leaves the combination of `variable` over each aligned run of `p.lanes` threads in all of them. Every
 * thread of the group must reach it. `scratch` is a threadgroup array of 32, which no other such step may use.
 */
export function acrossLanes(variable: string, type: string, combine: string, scratch: string): string {
  const other = shuffled("simd_shuffle_xor", variable, type, "reach");
  const butterfly = (width: string): string =>
    `#pragma unroll
    for (ushort reach = 1; reach < 32; reach *= 2) if (reach < ${width}) ${variable} = ${combine}(${variable}, ${other});`;
  return `
    ${butterfly("p.lanes")}
    if (p.lanes > 32) {
      if (lane % 32 == 0) ${scratch}[lane / 32] = ${variable};
      threadgroup_barrier(mem_flags::mem_threadgroup);
      ${variable} = ${scratch}[(lane & ~(p.lanes - 1)) / 32 + (lane & (p.lanes / 32 - 1))];
      ${butterfly("p.lanes / 32")}
    }`;
}

/** MSL for a CPU thread that combines an array into its first element, by halves, each of which is a vector. */
export function foldHalves(array: string, length: number, combine: string): string {
  let steps = "";
  for (let half = length / 2; half >= 1; half /= 2) {
    steps += `for (long k = 0; k < ${half}; k++) ${array}[k] = ${combine}(${array}[k], ${array}[k + ${half}]);\n`;
  }
  return steps;
}
