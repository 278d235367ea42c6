// Metal's own words, other than its functions.
import { predefinedMacros } from "../preprocess/predefined.js";
import { builtInDataType } from "../reflect/types.js";
import { standardLibraryNames } from "../standard-library.js";
import { type Entry, type Row, entriesOf } from "./entry.js";
import { libraryFunctions, mathFunctions } from "./functions.js";

export const keywords: readonly Entry[] = entriesOf("keyword", [
  [
    "kernel",
    "$ void name(parameters)",
    "Marks a function that the host can dispatch. It runs once in each thread of the grid.",
  ],
  ["device", "$ T* name", "The address space of buffers, which every thread can read and write."],
  ["constant", "$ T& name", "The address space of read-only data, such as a number that the host passes."],
  [
    "threadgroup",
    "$ T name[length]",
    "The address space that one threadgroup shares. It starts with anything in it, and needs a barrier between one thread's write and another's read.",
  ],
  ["thread", "$ T& name", "The address space of a thread's own variables."],
  [
    "alignas alignof auto break case class const constexpr continue decltype default do else enum explicit extern false " +
      "for if inline namespace nullptr operator private public reinterpret_cast return signed sizeof static static_assert " +
      "static_cast struct switch template this true typedef typename union unsigned using volatile while",
    "$",
    "",
  ],
]);

export const directives: readonly Entry[] = entriesOf("keyword", [
  ["define elif else endif error if ifdef ifndef include pragma undef", "#$", ""],
]);

export const headers: readonly Entry[] = entriesOf("module", [
  ["metal_stdlib metal_atomic metal_math metal_simdgroup metal_simdgroup_matrix", "<$>", ""],
]);

const position = "uint3 name [[$]]";
const count = "uint name [[$]]";

export const attributes: readonly Entry[] = entriesOf("keyword", [
  ["thread_position_in_grid", position, "This thread's place in the whole grid."],
  ["threads_per_grid grid_size", position, "The size of the grid, in threads."],
  ["grid_origin", position, "Where the grid starts, which is zero."],
  ["thread_position_in_threadgroup", position, "This thread's place in its threadgroup."],
  ["thread_index_in_threadgroup", count, "This thread's place in its threadgroup, as one number."],
  ["threads_per_threadgroup", position, "The size of this threadgroup, which may be smaller at the grid's edge."],
  ["dispatch_threads_per_threadgroup", position, "The size of threadgroup that the dispatch asked for."],
  ["threadgroup_position_in_grid", position, "This threadgroup's place among the others."],
  ["threadgroups_per_grid", position, "How many threadgroups there are."],
  ["threads_per_simdgroup thread_execution_width", count, "How many lanes a SIMD group has: 32."],
  ...Object.entries({ simdgroup: "SIMD group", quadgroup: "quad" }).flatMap(([word, group]): Row[] => [
    [`thread_index_in_${word}`, count, `This thread's lane in its ${group}.`],
    [`${word}_index_in_threadgroup`, count, `Which of the threadgroup's ${group}s this thread is in.`],
    [`${word}s_per_threadgroup`, count, `How many ${group}s this threadgroup has.`],
    [`dispatch_${word}s_per_threadgroup`, count, `How many ${group}s a whole threadgroup has.`],
  ]),
  ...["buffer", "texture", "sampler", "threadgroup"].map((kind): Row => [
    kind,
    "[[$(index)]]",
    `The parameter's index among the kernel's ${kind} arguments. Without it, the first that is free.`,
  ]),
  [
    "function_constant",
    "constant T name [[$(index)]];",
    "A constant whose value the host gives when it asks for the kernel.",
  ],
  ["host_name", '[[$("name")]]', "The name by which the host knows a kernel, such as an instance of a template."],
  [
    "max_total_threads_per_threadgroup",
    "[[$(count)]]",
    "The largest threadgroup that the kernel will be dispatched with.",
  ],
  ["kernel", "[[$]]", "The same as the keyword kernel."],
  ["maybe_unused", "[[$]]", "Says that the name may go unused."],
]);

/** A summary, and each value's. */
const enumerations: readonly (readonly [names: string, summary: string, values: Record<string, string>])[] = [
  [
    "mem_flags",
    "The memory that a barrier orders. Flags are joined with |.",
    {
      mem_none: "The barrier makes threads wait, and orders no memory.",
      mem_threadgroup: "The barrier orders accesses to threadgroup memory.",
      mem_device: "The barrier orders accesses to buffers, within the threadgroup.",
      mem_texture: "The barrier orders accesses to textures, within the threadgroup.",
    },
  ],
  [
    "access",
    "What a kernel may do with a texture.",
    {
      sample: "The texture can be sampled and read. This is the default.",
      read: "The texture can only be read, by whole pixels.",
      write: "The texture can only be written.",
      read_write: "The texture can be read and written.",
    },
  ],
  [
    "coord",
    "How a sampler counts positions.",
    { normalized: "Positions go from 0 to 1.", pixel: "Positions count pixels." },
  ],
  [
    "filter mag_filter min_filter",
    "How a sampler reads between pixels.",
    { nearest: "Takes the nearest pixel.", linear: "Blends the neighbouring pixels." },
  ],
  [
    "mip_filter",
    "How a sampler reads between mipmap levels.",
    { none: "Uses the first level.", nearest: "Takes the nearest level.", linear: "Blends two levels." },
  ],
  [
    "address s_address t_address r_address",
    "What a sampler finds outside the texture.",
    {
      clamp_to_edge: "Outside is the pixel at the edge.",
      clamp_to_zero: "Outside is zero.",
      clamp_to_border: "Outside is the border colour.",
      repeat: "The texture tiles.",
      mirrored_repeat: "The texture tiles, with every other tile mirrored.",
    },
  ],
  [
    "border_color",
    "The colour outside a texture, for clamp_to_border.",
    { transparent_black: "(0, 0, 0, 0).", opaque_black: "(0, 0, 0, 1).", opaque_white: "(1, 1, 1, 1)." },
  ],
  ["component", "The channel that gather takes.", { x: "Red.", y: "Green.", z: "Blue.", w: "Alpha." }],
  [
    "memory_order",
    "What an atomic operation orders besides itself.",
    {
      memory_order_relaxed: "The operation is atomic, and orders nothing else. Metal's atomic functions take this one.",
      memory_order_seq_cst: "For a fence: all threads in its scope see one order.",
    },
  ],
  [
    "thread_scope",
    "The threads that a fence orders memory for.",
    {
      thread_scope_thread: "This thread.",
      thread_scope_simdgroup: "The lanes of the SIMD group.",
      thread_scope_threadgroup: "The threads of the threadgroup.",
      thread_scope_device: "Every thread.",
    },
  ],
];

const limits = entriesOf("method", [
  ["max", "T numeric_limits<T>::$()", "The largest finite value."],
  ["min", "T numeric_limits<T>::$()", "The least integer, or the smallest normal float above zero."],
  ["lowest", "T numeric_limits<T>::$()", "The most negative finite value."],
  ["epsilon", "T numeric_limits<T>::$()", "The gap between 1 and the next float."],
  ["infinity", "T numeric_limits<T>::$()", "Positive infinity."],
  ["quiet_NaN", "T numeric_limits<T>::$()", "A NaN."],
]);

const enumerators = new Map(
  enumerations.flatMap(([names, , values]) =>
    names.split(" ").map((scope) => {
      const rows = Object.entries(values).map(([name, summary]): Row => [name, `${scope}::$`, summary]);
      return [scope, entriesOf("constant", rows)] as const;
    }),
  ),
);

function layoutOf(name: string): string {
  const type = builtInDataType(name);
  if (!type) return "";
  const parts =
    type.kind === "vector"
      ? `${type.length} of ${type.element.name}: `
      : type.kind === "matrix"
        ? `${type.length} columns of ${type.element.name}: `
        : "";
  const use = name.startsWith("atomic_") ? " Use it through the atomic_…_explicit functions." : "";
  return `${parts}${type.size} ${type.size === 1 ? "byte" : "bytes"}, aligned to ${type.alignment}.${use}`;
}

const explained: readonly Entry[] = [
  ...libraryFunctions,
  ...enumerators.get("memory_order")!,
  ...enumerators.get("thread_scope")!,
  ...entriesOf("class", [
    ...enumerations.map(([names, summary, values]): Row => [
      names,
      `enum $ { ${Object.keys(values).join(", ")} }`,
      summary,
    ]),
    [
      "texture1d texture1d_array texture2d texture2d_array texture3d",
      "$<T, access A = access::sample>",
      "An image, whose pixels a kernel reads, writes or samples as four of T.",
    ],
    [
      "texture_buffer",
      "$<T, access A = access::read>",
      "A row of pixels, which a kernel reads or writes as four of T.",
    ],
    [
      "sampler",
      "constexpr $ name(coord::normalized, address::clamp_to_edge, filter::nearest)",
      "How a texture is sampled. These are the defaults.",
    ],
    ["array", "$<T, N>", "N of T, which unlike a plain array can be copied and returned."],
    ["vec packed_vec", "$<T, N>", "A vector of 2, 3 or 4 of T."],
    ["atomic", "$<T>", "A value that threads share through the atomic_…_explicit functions."],
    ["simdgroup_matrix", "$<T, 8, 8>", "A matrix that the lanes of a SIMD group hold together."],
    [
      "simdgroup_half8x8 simdgroup_bfloat8x8 simdgroup_float8x8",
      "$",
      "A matrix that the lanes of a SIMD group hold together.",
    ],
    ["numeric_limits", "$<T>", "The range and precision of a type."],
    ["void", "$", ""],
  ]),
  ...entriesOf("module", [
    ["metal", "namespace $", "The standard library."],
    ["fast", "namespace $", "The math functions, where Metal may give up accuracy for speed."],
    ["precise", "namespace $", "The math functions at full accuracy, whatever the options."],
  ]),
  ...entriesOf("variable", [
    ["os_log_default", '$.log("x is %f", x)', "Prints from a shader. The text appears at the next wait."],
  ]),
];

/** All that `using namespace metal` brings. */
export const libraryNames: readonly Entry[] = [
  ...explained,
  ...[...standardLibraryNames(), "bool", "char", "short", "int", "long", "float"]
    .sort()
    .filter((name) => !explained.some((entry) => entry.name === name) && !name.startsWith("memory_order_"))
    .map((name): Entry => ({
      name,
      kind: name.endsWith("_v") ? "constant" : "class",
      signature: name,
      summary: layoutOf(name),
    })),
];

export const macros: readonly Entry[] = Object.entries(predefinedMacros)
  .filter(([name]) => /^[A-Z]\w+$/.test(name))
  .map(([name, value]) => ({
    name,
    kind: "constant",
    signature: value.includes("_mb") ? name : `#define ${name} ${value}`,
    summary: "",
  }));

/** What may follow each name and `::`. */
export const scopes: ReadonlyMap<string, readonly Entry[]> = new Map([
  ...enumerators,
  ["metal", libraryNames],
  ["fast", mathFunctions],
  ["precise", mathFunctions],
  ["numeric_limits", limits],
]);
