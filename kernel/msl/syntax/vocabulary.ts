export function words(list: string): ReadonlySet<string> {
  return new Set(list.trim().split(/\s+/));
}

export const addressSpaces = words("device constant threadgroup thread");

/** Words that may stand around a declaration's type without being part of its name. */
export const qualifiers = words(`
  device constant threadgroup thread const volatile static constexpr inline extern mutable typename struct class union
  enum typedef friend explicit restrict __restrict __restrict__ coherent`);

export const integerWords = words("unsigned signed char short int long");

export const statementKeywords = words(`
  return else break continue case default do if for while switch using namespace goto static_assert sizeof this true
  false nullptr operator template`);

export const assignments = words("= += -= *= /= %= &= |= ^= <<= >>=");

const scalars = "bool|u?char|u?short|u?int|u?long|half|bfloat|float";

export const builtInType = new RegExp(
  `^((packed_)?(${scalars})[234]?|(half|float)[234]x[234]|u?int(8|16|32|64)_t|size_t|ptrdiff_t|unsigned|double|atomic_(u?int|ulong|bool|float))$`,
);

export const swizzle = /^([xyzw]{1,4}|[rgba]{1,4})$/;

export const textureType = /^(texture|depth)(1d|2d|3d|cube|_buffer)(_ms)?(_array)?$/;

const unsupported: readonly (readonly [RegExp, string])[] = [
  [/^(texture|depth)(cube(_array)?|2d_ms(_array)?)$/, "cube and multisample textures"],
  [/^depth2d(_array)?$/, "depth textures"],
  [
    /^(raytracing|intersector|intersection_query|\w*acceleration_structure|(visible|intersection)_function_table)$/,
    "ray tracing and function tables",
  ],
  [/^(imageblock|threadgroup_imageblock)$/, "imageblocks"],
  [/^(dfdx|dfdy|fwidth|discard_fragment)$/, "fragment functions"],
  [/^(command_buffer|compute_command|render_command)$/, "indirect command buffers"],
  [/^(__builtin_\w+|__metal_\w+)$/, "the internals of Apple's compiler"],
];

/** The part of Metal that we lack and that this name belongs to. */
export function unsupportedFeature(name: string): string | undefined {
  return unsupported.find(([pattern]) => pattern.test(name))?.[1];
}
