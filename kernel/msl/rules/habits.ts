// Names that people bring from C, CUDA, OpenCL, GLSL and HLSL, and what Metal has in their place. NVRTC knows many of
// them, so they cannot be left for the compiler to refuse.
import { isLibraryName } from "../standard-library.js";

const parameter = (attribute: string): string => `give the kernel a parameter such as 'uint i [[${attribute}]]'`;
const write = (text: string): string => `write ${text}`;
const atomic = (call: string): string => `call ${call}, on a pointer to an atomic type such as atomic_uint`;
const relaxed = "memory_order_relaxed";

/** `$1` stands for what the pattern captures. */
const advice: readonly (readonly [string, string])[] = [
  ["f?printf|puts|cout|print", `log with os_log_default.log("%f", x)`],
  ["M_(PI|PI_[24]|[12]_PI|2_SQRTPI|E|LN2|LN10|LOG2E|LOG10E|SQRT2|SQRT1_2)", write("M_$1_F")],
  ["PI|CUDART_PI_F", write("M_PI_F")],
  ["DBL_(MAX|MIN|EPSILON)", write("FLT_$1")],
  ["HUGE_VAL|CUDART_INF_F", write("INFINITY")],
  ["std", "its library is 'metal', and has no part of C++'s: drop 'std::'"],
  ["__global__|__kernel", write("'kernel'")],
  ["__device__|__host__|__forceinline__", "a helper function needs no such word"],
  ["__shared__|__local|groupshared", write("'threadgroup'")],
  ["__global", write("'device'")],
  ["__constant__|__constant", write("'constant'")],
  [
    "__syncthreads|barrier|GroupMemoryBarrierWithGroupSync|workgroupBarrier",
    write("threadgroup_barrier(mem_flags::mem_threadgroup)"),
  ],
  ["__syncwarp", write("simdgroup_barrier(mem_flags::mem_threadgroup)")],
  ["__threadfence(?:_block)?", write("atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst)")],
  ["(mem_(?:none|device|threadgroup|texture))", write("mem_flags::$1")],
  ["threadIdx|get_local_id|gl_LocalInvocationID", parameter("thread_position_in_threadgroup")],
  ["blockIdx|get_group_id|gl_WorkGroupID", parameter("threadgroup_position_in_grid")],
  ["blockDim|get_local_size", parameter("threads_per_threadgroup")],
  ["gridDim|get_num_groups|gl_NumWorkGroups", parameter("threadgroups_per_grid")],
  ["get_global_id|gl_GlobalInvocationID", parameter("thread_position_in_grid")],
  ["get_global_size", parameter("threads_per_grid")],
  ["warpSize", parameter("threads_per_simdgroup")],
  [
    "((?:dispatch_)?(?:threads?|threadgroups?|simdgroups?)_(?:position_in|index_in|per)_(?:grid|threadgroup|simdgroup))",
    parameter("$1"),
  ],
  ["dim3", write("uint3")],
  ["__shfl(_up|_down|_xor|)(?:_sync)?", "call simd_shuffle$1, with no mask"],
  ["__(any|all|ballot)_sync", "call simd_$1, with no mask"],
  ["__popc(?:ll)?", write("popcount")],
  ["__clz(?:ll)?", write("clz")],
  ["__(?:float|u?int)_as_(float|u?int)", write("as_type<$1>(x)")],
  ["__half", write("half")],
  ["__float2half(?:_rn)?", write("half(x)")],
  ["__half2float", write("float(x)")],
  ["atomic(?:Add|_add|Inc|_inc)", atomic(`atomic_fetch_add_explicit(p, value, ${relaxed})`)],
  ["atomic(?:Exch|_xchg)", atomic(`atomic_exchange_explicit(p, value, ${relaxed})`)],
  [
    "atomic(?:CAS|_cmpxchg|_compare_exchange_(?:weak|strong|strong_explicit))",
    atomic(`atomic_compare_exchange_weak_explicit(p, &expected, value, ${relaxed}, ${relaxed})`),
  ],
  ...["Sub", "Min", "Max", "And", "Or", "Xor"].map(
    (name) => [`atomic${name}`, atomic(`atomic_fetch_${name.toLowerCase()}_explicit(p, value, ${relaxed})`)] as const,
  ),
  ["(atomic_(?:load|store|exchange|fetch_[a-z]+))", `call $1_explicit, with ${relaxed} as its last argument`],
  ["make_((?:u?char|u?short|u?int|half|float)[234])", write("$1(…)")],
  ["vec([234])", write("float$1")],
  ["ivec([234])", write("int$1")],
  ["uvec([234])", write("uint$1")],
  ["mat([234])", write("float$1x$1")],
  ["lerp", write("mix")],
  ["frac", write("fract")],
  ["inversesqrt", write("rsqrt")],
  ["mod", write("fmod(x, y), or x - y * floor(x / y) for a result with the sign of y")],
  ["radians", write("x * (M_PI_F / 180)")],
  ["degrees", write("x * (180 / M_PI_F)")],
  ["log1pf?", write("log(1 + x)")],
  ["expm1f?", write("exp(x) - 1")],
  ["cbrtf?", write("sign(x) * pow(abs(x), 1.0f / 3)")],
  ["hypotf?", write("length(float2(x, y))")],
  ["(?:erfc?|erfinv|[lt]gamma)f?", "define an approximation of your own"],
  ["s?rand|random|curand\\w*", "hash the thread's position, or pass random numbers in a buffer"],
  ["malloc|calloc|free", "use an array of a fixed size, or a buffer"],
  ["memcpy|memset|memmove", write("a loop")],
];

const patterns = advice.map(([names, text]) => [new RegExp(`^(?:${names})$`), text] as const);
const anyPattern = new RegExp(`^(?:${advice.map(([names]) => names).join("|")})$`);

/** The error for a name that the shader does not declare, if it is another language's. */
export function foreignName(name: string): string | undefined {
  if (anyPattern.test(name)) {
    const [pattern, text] = patterns.find(([each]) => each.test(name))!;
    return `Metal has no '${name}': ${name.replace(pattern, text)}`;
  }
  const plain = /^(?:__)?([a-z]\w+)f$/.exec(name)?.[1];
  const isSuffixed = plain && isLibraryName(plain) && !isLibraryName(name);
  return isSuffixed ? `Metal has no '${name}': write ${plain}, which takes floats` : undefined;
}
