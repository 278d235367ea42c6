// The names that our metal_stdlib declares, by header. A shader is given only the headers that it uses, because
// parsing them all would be most of a small shader's compile time.
import { builtInType, words } from "./syntax/vocabulary.js";

const combine = (prefixes: string, suffixes: string): string =>
  prefixes
    .split(" ")
    .flatMap((prefix) => suffixes.split(/\s+/).map((suffix) => prefix + suffix))
    .join(" ");

const scalars = "bool char uchar short ushort int uint long ulong half bfloat float";

/** Functions in which the lanes of a SIMD group work together. */
export const simdFunctions = words(`
  ${combine(
    "simd_ quad_ __metal_simd_",
    `shuffle shuffle_up shuffle_down shuffle_xor shuffle_rotate_up shuffle_rotate_down shuffle_and_fill_up
    shuffle_and_fill_down broadcast broadcast_first sum product min max and or xor prefix_inclusive_sum
    prefix_exclusive_sum prefix_inclusive_product prefix_exclusive_product all any ballot active_threads_mask is_first`,
  )}
  __metal_get_thread_index_in_simdgroup simdgroup_barrier simdgroup_load simdgroup_store simdgroup_multiply simdgroup_multiply_accumulate`);

const headers: Readonly<Record<string, ReadonlySet<string>>> = {
  "core.h": words(`
    uchar ushort uint ulong half bfloat size_t ptrdiff_t vec packed_vec uniform make_uniform array as_type threadgroup_barrier mem_flags
    ${combine(scalars, "2 3 4")} ${combine("packed_", combine(scalars, "2 3 4"))} ${combine("int uint", "8_t 16_t 32_t 64_t")}`),
  "traits.h": words(`
    integer_sequence index_sequence make_integer_sequence make_index_sequence
    integral_constant bool_constant true_type false_type declval void_t numeric_limits _numeric_limits_impl _conjunction _disjunction
    ${combine("enable_if conditional remove_const remove_volatile remove_cv remove_reference remove_pointer remove_extent remove_addrspace add_const decay make_signed make_unsigned make_scalar common_type", " _t")}
    ${combine("is_same is_void is_const is_integral is_floating_point is_arithmetic is_scalar is_vector is_signed is_unsigned is_pointer is_reference is_array is_enum is_class is_empty is_base_of is_convertible conjunction disjunction negation vec_elements", " _v")}`),
  "common.h": words(`
    abs fabs min max fmin fmax clamp saturate mix step smoothstep sign select all any min3 max3 median3 fmin3 fmax3
    fmedian3 isnan isinf isfinite isnormal isordered isunordered signbit copysign fast precise`),
  "math.h": words(`
    acos acosh asin asinh atan atan2 atanh ceil cos cosh cospi divide exp exp2 exp10 fdim floor fma fmod fract frexp ilogb
    ldexp log log2 log10 modf nextafter pow powr rint round rsqrt sin sincos sinh sinpi sqrt tan tanh tanpi trunc`),
  "integer.h": words(`
    absdiff addsat clz ctz extract_bits hadd insert_bits mad24 madhi madsat mul24 mulhi __builtin_clz __builtin_ctz __builtin_popcount popcount reverse_bits rhadd
    rotate subsat`),
  "geometric.h": words(
    "cross distance distance_squared dot faceforward length length_squared normalize reflect refract",
  ),
  "matrix.h": words(`matrix determinant transpose ${combine("half float", combine("2x 3x 4x", "2 3 4"))}`),
  "atomic.h": words(`
    atomic _atomic atomic_int atomic_uint atomic_ulong atomic_bool atomic_float atomic_thread_fence memory_order thread_scope
    ${combine("memory_order_", "relaxed acquire release acq_rel seq_cst")}
    ${combine("thread_scope_", "thread simdgroup threadgroup device")}
    ${combine(combine("atomic_", "load store exchange compare_exchange_weak fetch_add fetch_sub fetch_and fetch_or fetch_xor fetch_min fetch_max min max"), "_explicit")}`),
  "simd.h": words(
    `simd_vote quad_vote ${[...simdFunctions].filter((name) => !/^(__metal|simdgroup_(?!barrier))/.test(name)).join(" ")}`,
  ),
  "simdgroup_matrix.h": words(`
    simdgroup_matrix make_filled_simdgroup_matrix ${combine("simdgroup_", "half8x8 bfloat8x8 float8x8 load store multiply multiply_accumulate")}`),
  "pack.h": words(`
    ${combine("pack_float_to_ pack_half_to_", "unorm4x8 snorm4x8 srgb_unorm4x8 unorm2x16 snorm2x16 unorm10a2 unorm565")}
    ${combine(combine("unpack_", "unorm4x8 snorm4x8 unorm4x8_srgb unorm2x16 snorm2x16 unorm10a2 unorm565"), "_to_float _to_half")}`),
  "texture.h": words(`
    texture1d texture1d_array texture2d texture2d_array texture3d texture_buffer access sampler coord address s_address
    t_address r_address filter mag_filter min_filter mip_filter border_color component level gradient2d gradient3d lod_clamp max_anisotropy is_null_texture
    memory_coherence memory_coherence_threadgroup memory_coherence_device`),
  "initializer_list.h": words("initializer_list"),
  "logging.h": words("os_log os_log_default"),
};

export const isTrait = (name: string): boolean => headers["traits.h"].has(name);

const takeMixedTypes = words("sign all any ldexp frexp modf sincos extract_bits insert_bits mul24 mad24");

/** Whether Apple's library has one overload of this function for each type, which all its arguments share. */
export const isOverloadedByType = (name: string): boolean =>
  ["common.h", "math.h", "integer.h"].some((header) => headers[header].has(name)) &&
  !takeMixedTypes.has(name) &&
  !name.startsWith("__");

export const isLibraryName = (name: string): boolean => Object.values(headers).some((names) => names.has(name));

/** Scalars, vectors and `as_type` are also outside the namespace `metal`. */
export const needsNamespace = (name: string): boolean =>
  isLibraryName(name) && name !== "as_type" && !(headers["core.h"].has(name) && builtInType.test(name));

/** Whether these words of a source include `using namespace metal`, or put code inside it. */
export const opensMetal = (source: readonly string[]): boolean =>
  source.some((word, i) => word === "metal" && source[source[i - 1] === "::" ? i - 2 : i - 1] === "namespace");

/** Whether this is one of the names inside Apple's standard library that we have too. */
export function isKnownInternal(name: string): boolean {
  const [, plain] = /^__metal_(\w+)$/.exec(name) ?? [];
  const isFunction = ["math.h", "common.h", "simd.h"].some((header) => headers[header].has(plain));
  return (
    isFunction || /^(__is_valid_simdgroup_type|__metal_get_(simdgroup_size|thread_index_in_simdgroup))$/.test(name)
  );
}

/** The headers that only our own shaders get. */
export const intrinsicsFor = (names: ReadonlySet<string>): string[] =>
  ["cpu", "cuda"]
    .filter((backend) => [...names].some((name) => name.startsWith(`__${backend}_`)))
    .map((backend) => `${backend}_intrinsics.h`);

// The types of <simd/simd.h>, which headers shared with Swift or C use.
const sharedTypeName = /^(simd|(simd|vector|matrix)_(packed_)?(u?char|u?short|u?int|u?long|half|float)[234](x[234])?)$/;

export function standardLibraryNames(): string[] {
  return [...new Set(Object.values(headers).flatMap((names) => [...names]))].filter((name) => name[0] !== "_").sort();
}

export function headersFor(names: ReadonlySet<string>): string[] {
  const used = [...names];
  const needed = Object.keys(headers).filter(
    (header) => header === "core.h" || used.some((name) => headers[header].has(name)),
  );
  if (names.has("double")) needed.push("doubles.h");
  if (used.some(isKnownInternal)) needed.push("internals.h");
  return used.some((name) => sharedTypeName.test(name)) ? [...needed, "shared_types.h"] : needed;
}
