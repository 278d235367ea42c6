// What follows a dot, for the types of the standard library.
import { builtInDataType } from "../reflect/types.js";
import { type Entry, type Row, entriesOf } from "./entry.js";

function vectorMembers(element: string, length: number, typed: string): Entry[] {
  return ["xyzw", "rgba"].flatMap((all) => {
    const letters = all.slice(0, length);
    const runs = [2, 3, 4].filter((count) => count <= length).map((count) => letters.slice(0, count));
    // There are too many swizzles to list, so another is offered only once it has been spelt.
    const spelt = new RegExp(`^[${letters}]{2,4}$`).test(typed) ? [typed] : [];
    const rows = [...new Set([...letters, ...runs, ...spelt])].map((name): Row => [
      name,
      `${element}${name.length > 1 ? name.length : ""} $`,
      name.length > 1 ? "These components, as a vector." : `Component ${letters.indexOf(name)}.`,
    ]);
    return entriesOf("property", rows);
  });
}

function textureMembers(shape: string, [element = "T", access]: readonly string[]): Entry[] {
  const axes = Number(/\d/.exec(shape)?.[0] ?? 1);
  const size = axes > 1 ? axes : "";
  const slice = shape.endsWith("_array") ? ", uint slice" : "";
  const mode = access ?? (shape === "texture_buffer" ? "read" : "sample");
  const pixel = `${element}4`;
  const rows: [boolean, ...Row][] = [
    [mode !== "write", "read", `${pixel} $(uint${size} position${slice})`, "One pixel, by its whole coordinates."],
    [
      mode.endsWith("write"),
      "write",
      `void $(${pixel} colour, uint${size} position${slice})`,
      "Stores one pixel, converted to the texture's format.",
    ],
    [
      mode === "sample",
      "sample",
      `${pixel} $(sampler s, float${size} position${slice})`,
      "The colour at any position, filtered as the sampler says.",
    ],
    [
      mode === "sample" && axes === 2,
      "gather",
      `${pixel} $(sampler s, float2 position${slice}, int2 offset = 0, component c = component::x)`,
      "One channel of each of the four pixels that linear filtering would blend.",
    ],
    [true, "get_width", "uint $()", "The width, in pixels."],
    [axes > 1, "get_height", "uint $()", "The height, in pixels."],
    [axes > 2, "get_depth", "uint $()", "The depth, in pixels."],
    [slice !== "", "get_array_size", "uint $()", "How many slices there are."],
    [true, "get_num_mip_levels", "uint $()", "How many mipmap levels there are."],
    [mode === "read_write", "fence", "void $()", "Lets this thread read what it has just written."],
  ];
  return entriesOf(
    "method",
    rows.flatMap(([applies, ...row]) => (applies ? [row] : [])),
  );
}

const otherMembers: readonly (readonly [RegExp, readonly Row[]])[] = [
  [
    /^array$/,
    [
      ["size", "size_t $()", "How many elements there are."],
      ["data", "T* $()", "The address of the first element."],
    ],
  ],
  [
    /^os_log$/,
    [
      [
        "log log_debug log_info log_error log_fault",
        "void $(format, ...)",
        "Prints at the next wait, with a format like printf's.",
      ],
    ],
  ],
  [
    /^(simd|quad)_vote$/,
    [
      ["all", "bool $()", "Whether every lane's bit is set."],
      ["any", "bool $()", "Whether some lane's bit is set."],
    ],
  ],
  [/^simdgroup_/, [["thread_elements", "thread vec<T, 2>& $()", "The two elements that this lane holds."]]],
];

/** `typed` is as much of the member's name as there is. */
export function libraryMembers(type: string, templateArguments: readonly string[], typed: string): Entry[] {
  const [element, length] = templateArguments;
  if (/^(packed_)?vec$/.test(type)) return vectorMembers(element, Number(length) || 4, typed);
  const data = builtInDataType(type);
  if (data?.kind === "vector") return vectorMembers(data.element.name, data.length, typed);
  if (/^texture(\dd|_buffer)/.test(type)) return textureMembers(type, templateArguments);
  return entriesOf("method", otherMembers.find(([pattern]) => pattern.test(type))?.[1] ?? []);
}
