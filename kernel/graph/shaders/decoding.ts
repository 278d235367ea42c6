// MSL that the GPU kernels of a decoding step share. A step is a chain of short launches, each of which would wait for
// memory from a standing start. So on cuda each starts while the one before it runs, and asks for its weights at once.
// native/metal_stdlib/cuda_intrinsics.h has the rules.

import type { Device } from "../../device/device.js";

export const BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);";

/** The head of an unrolled loop. */
export const each = (index: string, count: number | string): string =>
  `#pragma unroll\nfor (uint ${index} = 0; ${index} < ${count}; ${index}++)`;

const CHUNKS = `
// Eight neighbouring elements, as they lie in memory.
template <typename T> struct ChunkOf { typedef uint4 Type; };
template <> struct ChunkOf<float> { typedef float2x4 Type; };

// The first or the second half of a chunk.
template <typename T> inline float4 four(uint4 chunk, uint i) { return float4(as_type<vec<T, 4>>(i == 0 ? chunk.xy : chunk.zw)); }
template <typename T> inline float4 four(float2x4 chunk, uint i) { return chunk[i]; }`;

// Starting the next any sooner fills the GPU with threadgroups that only wait.
const ON_CUDA = `#define START_NEXT_KERNEL __cuda_start_next_kernel()
#define WAIT_FOR_EARLIER_KERNELS __cuda_wait_for_earlier_kernels(); START_NEXT_KERNEL
#define READ_ONCE(place) __cuda_read_once(place)
${CHUNKS}`;

const ELSEWHERE = `#define START_NEXT_KERNEL
#define WAIT_FOR_EARLIER_KERNELS
#define READ_ONCE(place) (*(place))
${CHUNKS}`;

export const decodingHelpers = (device: Device): string => (device.backend === "cuda" ? ON_CUDA : ELSEWHERE);
