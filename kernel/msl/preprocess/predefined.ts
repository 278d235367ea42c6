const mathConstants: Record<string, number> = {
  E: Math.E,
  LOG2E: Math.LOG2E,
  LOG10E: Math.LOG10E,
  LN2: Math.LN2,
  LN10: Math.LN10,
  PI: Math.PI,
  PI_2: Math.PI / 2,
  PI_4: Math.PI / 4,
  "1_PI": 1 / Math.PI,
  "2_PI": 2 / Math.PI,
  "2_SQRTPI": 2 / Math.sqrt(Math.PI),
  SQRT2: Math.SQRT2,
  SQRT1_2: Math.SQRT1_2,
};

const floatFormats = [
  { prefix: "FLT", short: "F", name: "FLOAT", suffix: "f", precision: 24, maxExponent: 128 },
  { prefix: "HALF", short: "H", name: "HALF", suffix: "h", precision: 11, maxExponent: 16 },
  { prefix: "BFLT", short: "BF", name: "BFLOAT", suffix: "bf", precision: 8, maxExponent: 128 },
];

function floatMacros({ prefix, short, name, suffix, precision, maxExponent }: (typeof floatFormats)[0]): string[][] {
  const literal = (value: number): string => value.toExponential() + suffix;
  const max = (2 - 2 ** (1 - precision)) * 2 ** (maxExponent - 1);
  const min = 2 ** (2 - maxExponent);
  const limits = {
    MAX: literal(max),
    MIN: literal(min),
    EPSILON: literal(2 ** (1 - precision)),
    RADIX: 2,
    MANT_DIG: precision,
    DIG: Math.floor((precision - 1) * Math.log10(2)),
    MAX_EXP: maxExponent,
    MIN_EXP: `(${3 - maxExponent})`,
    MAX_10_EXP: Math.floor(Math.log10(max)),
    MIN_10_EXP: `(${Math.ceil(Math.log10(min))})`,
  };
  return [
    [`MAX${name}`, literal(max)],
    [`HUGE_VAL${short}`, `${name.toLowerCase()}(_mb::infinity)`],
    ...Object.entries(limits).map(([limit, value]) => [`${prefix}_${limit}`, String(value)]),
    ...Object.entries(mathConstants).map(([constant, value]) => [`M_${constant}_${short}`, literal(value)]),
  ];
}

function integerMacros(name: string, bits: number, signedSuffix = "", unsignedSuffix = ""): string[][] {
  const max = (1n << BigInt(bits - 1)) - 1n;
  return [
    [`${name}_MAX`, `${max}${signedSuffix}`],
    [`${name}_MIN`, `(-${max}${signedSuffix} - 1)`],
    [`U${name}_MAX`, `${max * 2n + 1n}${unsignedSuffix}`],
  ];
}

/** What Metal's compiler and standard library define as macros, as of Metal 3.2. */
export const predefinedMacros: Readonly<Record<string, string>> = {
  __METAL__: "1",
  __METAL_VERSION__: "320",
  __METAL_MACOS__: "1",
  __METAL_PRECISE_MATH__: "0",
  __METAL_FAST_MATH__: "1",
  __METAL_MAYBE_FAST_MATH__: "0",
  __HAVE_BFLOAT__: "1",
  __cplusplus: "201402L",
  METAL_FUNC: "inline",
  __extension__: "",
  NULL: "nullptr",
  INFINITY: "_mb::infinity",
  NAN: "_mb::not_a_number",
  "__builtin_inff()": "INFINITY",
  "__builtin_huge_valf()": "INFINITY",
  "__builtin_nanf(tag)": "NAN",
  "__builtin_assume(...)": "((void)0)",
  FP_ILOGB0: "INT_MIN",
  FP_ILOGBNAN: "INT_MIN",
  CHAR_BIT: "8",
  SCHAR_MAX: "127",
  SCHAR_MIN: "(-128)",
  // Metal checks assertions only under its debugging tools.
  "assert(...)": "((void)0)",
  ...Object.fromEntries([
    ...floatFormats.flatMap(floatMacros),
    ...integerMacros("CHAR", 8),
    ...integerMacros("SHRT", 16),
    ...integerMacros("INT", 32, "", "u"),
    ...integerMacros("LONG", 64, "l", "ul"),
    ...integerMacros("INT8", 8),
    ...integerMacros("INT16", 16),
    ...integerMacros("INT32", 32, "", "u"),
    ...integerMacros("INT64", 64, "l", "ul"),
  ]),
};
