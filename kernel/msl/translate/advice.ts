// What to write instead, for the mistakes that only the compiler finds. GCC, Clang and NVRTC each have their own words.
import { needsNamespace, opensMetal } from "../standard-library.js";
import { builtInType } from "../syntax/vocabulary.js";
import type { Line } from "./edits.js";

const byMessage: readonly (readonly [RegExp, string])[] = [
  [
    /read-only (location|variable|reference|object|parameter)|const-qualified|modifiable lvalue|returns a const value/,
    "what is 'const' or 'constant' is read-only, so declare a buffer 'device' to write to it, or change a copy",
  ],
  [
    /variable[- ]length array|array bound is not an integer constant/,
    "an array's size must be a constant, such as a number, a macro or a constexpr",
  ],
  [
    /dynamic initialization is not supported/,
    "on cuda this value cannot be worked out as the shader is compiled, so compute it in the kernel",
  ],
  [
    /texture\w+<.*no member.*atomic_|no member named 'atomic_\w+' in 'texture/,
    "texture atomics are not supported, so use a buffer",
  ],
  [/invalid operands.*float.*operator%/, "'%' is for integers, and fmod for floats"],
  [
    /bool[234]'? to '?bool\b|bool[234].*convertible to 'bool'|must have bool type/,
    "a comparison of vectors gives a vector, so wrap it in any() or all()",
  ],
  [
    /(conver\w+ from|convert) ['"](const )?[a-z]+[234]['"] to (non-scalar type |type )?['"][a-z]+[234]['"]/,
    "one vector type becomes another only by a cast, such as float2(v), or a swizzle, such as v.xy",
  ],
  [/(conver\w+ from|convert) ['"](const )?[a-z]+[234]['"] to ['"][a-z]+['"]/, "take one component, such as .x"],
  [
    /(operator|operands|convert|conversion|assigning|crement value).*\batomic(<|_[a-z]+\b)/,
    "an atomic is used only through functions such as atomic_load_explicit and atomic_fetch_add_explicit",
  ],
  [
    /no 'operator(\+\+|--)\(int\)' declared/,
    "if this is an atomic, call atomic_fetch_add_explicit or atomic_fetch_sub_explicit",
  ],
  [
    /\bsimd_vote\b.* to (type )?['"](const )?u?(int|long)\b|['"](const )?u?(int|long)['"].*\bsimd_vote\b/,
    "take its bits with a cast, as in uint(simd_vote::vote_t(simd_ballot(x)))",
  ],
  [
    /'swap' was not declared|undeclared identifier 'swap'|"swap" is undefined/,
    "exchange the two through a variable, as in auto t = a; a = b; b = t;",
  ],
  [
    /\[(const )?(float|half)\]' for array subscript|array subscript is not an integer/,
    "an index is an integer, so cast it, as in uint(x)",
  ],
  [
    /request for member '[xyzw]' in .*non-class type|base type '.*' is not a structure/,
    "it is one number, so drop the component, or declare a vector such as uint2",
  ],
  [
    /from 'const \w+ ?\*' to '\w+ ?\*'|type '\w+ \*' with an [lr]value of type 'const /,
    "the memory is read-only, so declare this pointer 'const' too",
  ],
  [/must have integral or/, "an index or a side of '%' is an integer, so cast it, as in uint(x), or use fmod"],
  [/texture\w+<.*no member named '(width|height|depth|size)'/, "call get_width() or get_height()"],
  [
    /uninitialized 'const|default initialization of an object of const/,
    "a constant needs its value where it is declared",
  ],
  [
    /no (matching function|instance of).*atomic_\w+_explicit/,
    "it takes a pointer to the atomic first, and memory_order_relaxed last",
  ],
  [
    /(operand types are|invalid operands).*\b[a-z]+[234]\b/,
    "both sides need the same element type and length, so cast one, as in float2(v)",
  ],
  [
    /no (matching (member )?function|instance of).*\bwrite\b/,
    "write takes four components of the texture's own type, then uint coordinates",
  ],
  [/no matching function.*'f?(min|max|clamp|abs)<\w+>/, "it takes no template argument, so cast its operands"],
  [/no (matching function|instance of).*['"](length|distance|normalize|dot)\b/, "it takes vectors of float or half"],
  [
    /no matching function for call to '[a-z]+[234]\(|no matching constructor.*'[a-z]+[234]'/,
    "a vector is made of one scalar, or of exactly as many components as it has",
  ],
  [
    /declaration of '\w+' with no type|requires a type specifier|type specifier is required/,
    "a kernel starts with 'kernel void'",
  ],
];

export function withAdvice(message: string): string {
  const advice = byMessage.find(([pattern]) => pattern.test(message))?.[1];
  return advice ? `${message}: ${advice}` : message;
}

/** The advice for a function that is called on this line of the generated code, if it is defined only further down. */
export function definedLater(lines: readonly Line[], at: number): string | undefined {
  const word = (index: number): string => lines[index]?.token?.text ?? "";
  const isDefinition = (index: number): boolean =>
    word(index) === word(at) &&
    word(index + 1) === "(" &&
    (builtInType.test(word(index - 1)) || word(index - 1) === "void");
  const first = lines.findIndex((_, index) => isDefinition(index));
  return first > at ? `'${word(at)}' is defined below its first use: move it up, or declare it above` : undefined;
}

export const namespaceAdvice = (name: string): string =>
  `'${name}' needs 'using namespace metal;' above it, or 'metal::' before it`;

/** The error for a name of the library on this line of the generated code, if the source never opens its namespace. */
export function forgottenNamespace(lines: readonly Line[], at: number): string | undefined {
  const word = (index: number): string => lines[index]?.token?.text ?? "";
  if (!needsNamespace(word(at)) || /^(::|\.|->)$/.test(word(at - 1))) return undefined;
  if (opensMetal(lines.map((_, i) => word(i)))) return undefined;
  return namespaceAdvice(word(at));
}
