// The functions of the standard library. T is a scalar or a vector, whose components are each treated alike.
import { type Entry, type Row, entriesOf } from "./entry.js";

const [unary, binary, ternary] = ["T $(T x)", "T $(T x, T y)", "T $(T x, T y, T z)"];
const test = "boolN $(T x)";

const common: Row[] = [
  ["abs fabs", unary, "The magnitude of x, without its sign."],
  ["min fmin", binary, "The smaller of x and y. If one is NaN, the other."],
  ["max fmax", binary, "The larger of x and y. If one is NaN, the other."],
  ["min3 fmin3", ternary, "The smallest of the three."],
  ["max3 fmax3", ternary, "The largest of the three."],
  ["median3 fmedian3", ternary, "The middle one of the three."],
  ["clamp", "T $(T x, T low, T high)", "x, held between low and high."],
  ["saturate", unary, "x, held between 0 and 1."],
  ["mix", "T $(T x, T y, T t)", "A blend that goes from x at t = 0 to y at t = 1: x + (y - x) * t."],
  ["step", "T $(T edge, T x)", "0 where x is below the edge, and 1 from the edge on."],
  ["smoothstep", "T $(T low, T high, T x)", "0 up to low and 1 from high, with a smooth cubic curve between."],
  ["sign", unary, "1 for a positive x, -1 for a negative one, and 0 for zero or NaN."],
  ["copysign", binary, "The magnitude of x with the sign of y."],
  [
    "select",
    "T $(T a, T b, boolN condition)",
    "b where the condition holds, and a elsewhere. The false case is first.",
  ],
  ["all", "bool $(boolN x)", "Whether every component is true."],
  ["any", "bool $(boolN x)", "Whether some component is true."],
  ["signbit", test, "Whether the sign bit is set, as it is in -0."],
  ["isnan", test, "Whether x is NaN."],
  ["isinf", test, "Whether x is an infinity of either sign."],
  ["isfinite", test, "Whether x is neither infinite nor NaN."],
  ["isnormal", test, "Whether x is finite, and neither zero nor subnormal."],
  ["isordered", "boolN $(T x, T y)", "Whether neither is NaN."],
  ["isunordered", "boolN $(T x, T y)", "Whether either is NaN."],
];

const trigonometry = Object.entries({ sin: "sine", cos: "cosine", tan: "tangent" }).flatMap(([name, word]): Row[] => [
  [name, unary, `The ${word} of x radians.`],
  [`${name}pi`, unary, `The ${word} of π * x, without rounding that product.`],
  [`${name}h`, unary, `The hyperbolic ${word} of x.`],
  [`a${name}`, unary, `The angle, in radians, whose ${word} is x.`],
  [`a${name}h`, unary, `The number whose hyperbolic ${word} is x.`],
]);

const powers = Object.entries({ "": "e", 2: "2", 10: "10" }).flatMap(([suffix, base]): Row[] => [
  [`exp${suffix}`, unary, `${base} to the power x.`],
  [`log${suffix}`, unary, `The logarithm of x to the base ${base}: minus infinity at 0, and NaN below.`],
]);

const math: Row[] = [
  ...trigonometry,
  ...powers,
  ["atan2", "T $(T y, T x)", "The angle of the point (x, y), from -π to π. y is first."],
  ["sincos", "T $(T x, thread T& cosine)", "Gives the sine of x radians, and stores its cosine."],
  ["pow", binary, "x to the power y."],
  ["powr", binary, "x to the power y, for an x that is not negative."],
  ["sqrt", unary, "The square root of x."],
  ["rsqrt", unary, "1 over the square root of x."],
  ["ceil", unary, "x rounded up to a whole number."],
  ["floor", unary, "x rounded down to a whole number."],
  ["rint", unary, "The nearest whole number. A tie goes to the even one."],
  ["round", unary, "The nearest whole number. A tie goes away from zero."],
  ["trunc", unary, "x rounded toward zero."],
  ["fract", unary, "x - floor(x), which is at least 0 and below 1."],
  ["divide", binary, "x / y."],
  ["fdim", binary, "x - y, or 0 if that is negative."],
  ["fma", ternary, "x * y + z, rounded only once."],
  ["fmod", binary, "The remainder of x / y, with the sign of x."],
  ["modf", "T $(T x, thread T& whole)", "Gives the fraction of x, and stores its whole part. Both have its sign."],
  [
    "frexp",
    "T $(T x, thread intN& exponent)",
    "Gives a number of magnitude from 0.5 up to 1, and stores the power of 2 that makes it x.",
  ],
  ["ldexp", "T $(T x, intN exponent)", "x times 2 to the power of the exponent."],
  ["ilogb", "intN $(T x)", "The power of 2 in x, as an integer: 3 for anything from 8 up to 16."],
  ["nextafter", binary, "The next float after x, in the direction of y."],
];

const integer: Row[] = [
  ["absdiff", "unsigned T $(T x, T y)", "The distance between two integers, with no overflow."],
  ["addsat", binary, "x + y, which stops at the type's limits and does not wrap."],
  ["subsat", binary, "x - y, which stops at the type's limits and does not wrap."],
  ["madsat", ternary, "x * y + z, which stops at the type's limits and does not wrap."],
  ["hadd", binary, "The mean of two integers, rounded down, with no overflow."],
  ["rhadd", binary, "The mean of two integers, rounded up, with no overflow."],
  ["mul24", binary, "x * y, for 32-bit integers whose values fit in 24 bits."],
  ["mad24", ternary, "x * y + z, for an x and a y whose values fit in 24 bits."],
  ["mulhi", binary, "The upper half of the double-width product x * y."],
  ["madhi", ternary, "mulhi(x, y) + z."],
  ["clz", unary, "How many zero bits stand above the highest one bit. For 0, the type's width."],
  ["ctz", unary, "How many zero bits stand below the lowest one bit. For 0, the type's width."],
  ["popcount", unary, "How many bits are set."],
  ["rotate", "T $(T x, T count)", "x shifted left, with the bits that leave at the top entering at the bottom."],
  [
    "extract_bits",
    "T $(T x, uint offset, uint bits)",
    "So many bits of x from the offset up, moved to the bottom. A signed type extends their sign.",
  ],
  [
    "insert_bits",
    "T $(T base, T insert, uint offset, uint bits)",
    "base, with so many bits from the offset up replaced by the lowest of insert.",
  ],
  ["reverse_bits", unary, "x with its bits in the opposite order."],
];

const geometric: Row[] = [
  ["cross", "float3 $(float3 x, float3 y)", "The cross product, which is perpendicular to both."],
  ["dot", "float $(floatN x, floatN y)", "The sum of the products of the components."],
  ["distance", "float $(floatN x, floatN y)", "The distance between two points."],
  [
    "distance_squared",
    "float $(floatN x, floatN y)",
    "The square of the distance between two points, which needs no root.",
  ],
  ["length", "float $(floatN x)", "The vector's length."],
  ["length_squared", "float $(floatN x)", "The square of the vector's length: dot(x, x)."],
  ["normalize", "floatN $(floatN x)", "The vector of length 1 that points the way x does."],
  [
    "faceforward",
    "floatN $(floatN normal, floatN incident, floatN reference)",
    "The normal if dot(reference, incident) is negative, and otherwise its opposite.",
  ],
  [
    "reflect",
    "floatN $(floatN incident, floatN normal)",
    "The direction of a ray after it bounces off a surface. The normal has length 1.",
  ],
  [
    "refract",
    "floatN $(floatN incident, floatN normal, float eta)",
    "The direction of a ray after it enters a surface, for unit vectors and a ratio of indices eta. Zero if it is all reflected.",
  ],
  ["determinant", "float $(floatNxN m)", "The determinant of a square matrix."],
  ["transpose", "floatRxC $(floatCxR m)", "The matrix with its rows as columns."],
];

const packings = [
  ["unorm4x8", "uint", 4, "four numbers from 0 to 1, of 8 bits each"],
  ["snorm4x8", "uint", 4, "four numbers from -1 to 1, of 8 bits each"],
  ["srgb_unorm4x8", "uint", 4, "a linear colour, as three sRGB bytes and a linear alpha"],
  ["unorm2x16", "uint", 2, "two numbers from 0 to 1, of 16 bits each"],
  ["snorm2x16", "uint", 2, "two numbers from -1 to 1, of 16 bits each"],
  ["unorm10a2", "uint", 4, "four numbers from 0 to 1, of 10, 10, 10 and 2 bits"],
  ["unorm565", "ushort", 3, "three numbers from 0 to 1, of 5, 6 and 5 bits"],
] as const;

const packing = packings.flatMap(([format, word, length, holds]) =>
  ["float", "half"].flatMap((float): Row[] => [
    [`pack_${float}_to_${format}`, `${word} $(${float}${length} x)`, `Packs ${holds}, with x in the lowest bits.`],
    [
      `unpack_${format.replace(/(srgb)_(.*)/, "$2_$1")}_to_${float}`,
      `${float}${length} $(${word} bits)`,
      `Unpacks ${holds}, with x from the lowest bits.`,
    ],
  ]),
);

const object = "device atomic<T>* object";
const update = `$(${object}, T operand, memory_order order)`;
const updates = {
  add: "Adds the operand",
  sub: "Subtracts the operand",
  and: "Keeps only the bits that the operand has",
  or: "Sets the bits that the operand has",
  xor: "Flips the bits that the operand has",
  min: "Stores the operand if it is smaller",
  max: "Stores the operand if it is larger",
};

const atomic: Row[] = [
  ["atomic_load_explicit", `T $(${object}, memory_order order)`, "Reads an atomic in device or threadgroup memory."],
  [
    "atomic_store_explicit",
    `void $(${object}, T desired, memory_order order)`,
    "Writes an atomic in device or threadgroup memory.",
  ],
  [
    "atomic_exchange_explicit",
    `T $(${object}, T desired, memory_order order)`,
    "Stores a value and gives the old one, in one step.",
  ],
  [
    "atomic_compare_exchange_weak_explicit",
    `bool $(${object}, thread T* expected, T desired, memory_order success, memory_order failure)`,
    "Stores desired if the atomic holds the expected value, and says whether it did. Otherwise it puts what it found in that value's place. It may fail for no reason, so call it in a loop.",
  ],
  ...Object.entries(updates).map(([name, does]): Row => [
    `atomic_fetch_${name}_explicit`,
    `T ${update}`,
    `${does}, in one step that no other thread can split, and gives the old value.`,
  ]),
  ...(["min", "max"] as const).map((name): Row => [
    `atomic_${name}_explicit`,
    "void $(device atomic_ulong* object, ulong operand, memory_order order)",
    `${updates[name]}, in one step, for 64 bits. It gives nothing back.`,
  ]),
  [
    "atomic_thread_fence",
    "void $(mem_flags flags, memory_order order, thread_scope scope = thread_scope_device)",
    "Orders this thread's accesses before it against those after it, as others see them. It waits for no thread.",
  ],
];

const barriers: Row[] = [
  [
    "threadgroup_barrier",
    "void $(mem_flags flags)",
    "Waits for every thread of the threadgroup, all of which must reach it. Earlier writes to the memory that the flags name are then seen by all.",
  ],
  [
    "simdgroup_barrier",
    "void $(mem_flags flags)",
    "Waits for every lane of the SIMD group. Earlier writes to the memory that the flags name are then seen by those lanes.",
  ],
];

const reductions = {
  sum: "sum",
  product: "product",
  min: "smallest",
  max: "largest",
  and: "bitwise and",
  or: "bitwise or",
  xor: "bitwise xor",
};

const lanes = Object.entries({ simd: "SIMD group", quad: "quad of four lanes" }).flatMap(([prefix, group]) => {
  const [shift, fill] = ["T $(T x, ushort delta)", "T $(T x, T filling, ushort delta)"];
  const rows: Row[] = [
    ["shuffle", "T $(T x, ushort lane)", `The x of another lane of the ${group}. Each lane may name a different one.`],
    [
      "shuffle_xor",
      "T $(T x, ushort mask)",
      `The x of the lane of the ${group} whose number is this one's xor the mask.`,
    ],
    ...[
      ["up", "below", "first"],
      ["down", "above", "last"],
    ].flatMap(([way, side, edge]): Row[] => {
      const gives = `The x of the lane delta ${side} this one in the ${group}`;
      return [
        [`shuffle_${way}`, shift, `${gives}. The ${edge} delta lanes keep their own.`],
        [`shuffle_rotate_${way}`, shift, `${gives}, wrapping round at the end.`],
        [
          `shuffle_and_fill_${way}`,
          fill,
          `${gives}. The ${edge} delta lanes get the filling of the lanes at the other end.`,
        ],
      ];
    }),
    ["broadcast", "T $(T x, ushort lane)", `The x of one lane, for the whole ${group}. All must name the same lane.`],
    ["broadcast_first", unary, `The x of the first active lane of the ${group}.`],
    ...Object.entries(reductions).map(([name, word]): Row => [
      name,
      unary,
      `The ${word} of x over the active lanes of the ${group}. Each of them gets it.`,
    ]),
    ...["sum", "product"].flatMap((name): Row[] => [
      [
        `prefix_inclusive_${name}`,
        unary,
        `The ${name} of x over the active lanes of the ${group}, up to and with this one.`,
      ],
      [
        `prefix_exclusive_${name}`,
        unary,
        `The ${name} of x over the active lanes before this one in the ${group}. The first gets ${name === "sum" ? 0 : 1}.`,
      ],
    ]),
    ["all", "bool $(bool x)", `Whether x is true in every active lane of the ${group}.`],
    ["any", "bool $(bool x)", `Whether x is true in some active lane of the ${group}.`],
    [
      "ballot",
      `${prefix}_vote $(bool x)`,
      `A bit for each lane of the ${group}, set if it is active and its x is true.`,
    ],
    ["active_threads_mask", `${prefix}_vote $()`, `A bit for each lane of the ${group}, set if it is active.`],
    ["is_first", "bool $()", `Whether this is the first active lane of the ${group}.`],
  ];
  return rows.map(([name, ...rest]): Row => [`${prefix}_${name}`, ...rest]);
});

const tile = "simdgroup_matrix<T, 8, 8>";
const place = "ulong elements_per_row = 8, ulong2 origin = 0, bool transpose = false";

const others: Row[] = [
  ["as_type", "U $<U>(T x)", "The bits of x, read as another type of the same size."],
  ["make_filled_simdgroup_matrix", `${tile} $<T, 8, 8>(T value)`, "A SIMD group's matrix with one value everywhere."],
  [
    "simdgroup_load",
    `void $(thread ${tile}& m, const device T* from, ${place})`,
    "The SIMD group loads an 8 × 8 tile from device or threadgroup memory.",
  ],
  [
    "simdgroup_store",
    `void $(${tile} m, device T* to, ${place})`,
    "The SIMD group stores an 8 × 8 tile in device or threadgroup memory.",
  ],
  [
    "simdgroup_multiply",
    `void $(thread ${tile}& d, ${tile} a, ${tile} b)`,
    "d = a * b, for matrices that a SIMD group holds together.",
  ],
  [
    "simdgroup_multiply_accumulate",
    `void $(thread ${tile}& d, ${tile} a, ${tile} b, ${tile} c)`,
    "d = a * b + c, for matrices that a SIMD group holds together.",
  ],
  ["is_null_texture", "bool $(texture t)", "Whether no texture was bound."],
  ["make_uniform", "uniform<T> $(T x)", "Promises that x is the same in every thread."],
];

/** Those that are also in `fast::` and `precise::`. */
export const mathFunctions: readonly Entry[] = entriesOf("function", [
  ...math,
  ...common.filter(([names]) => /^(abs|min|max|median|clamp|saturate|copysign)/.test(names)),
]);

export const libraryFunctions: readonly Entry[] = entriesOf("function", [
  ...common,
  ...math,
  ...integer,
  ...geometric,
  ...packing,
  ...atomic,
  ...barriers,
  ...lanes,
  ...others,
]);
