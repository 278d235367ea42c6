/** How a texture's pixels are stored. native/metal_stdlib/texture.h has the matching encodings. */
export interface PixelLayout {
  readonly channels: number;
  readonly channelBytes: number;
  readonly encoding: "unorm" | "srgb" | "snorm" | "floating" | "unsigned_integer" | "signed_integer";
  readonly blueFirst: boolean;
}

type Channels = "r" | "rg" | "rgba";

/** Metal's pixel formats, by their Swift names. */
export type PixelFormat =
  | `${Channels}${8 | 16}${"Unorm" | "Snorm"}`
  | `${Channels}${8 | 16 | 32}${"Uint" | "Sint"}`
  | `${Channels}${16 | 32}Float`
  | `${"rgba" | "bgra"}8Unorm_srgb`
  | "bgra8Unorm";

const suffixes = [
  ["Unorm", "unorm", [1, 2]],
  ["Snorm", "snorm", [1, 2]],
  ["Uint", "unsigned_integer", [1, 2, 4]],
  ["Sint", "signed_integer", [1, 2, 4]],
  ["Float", "floating", [2, 4]],
] as const;

function entry(
  channels: string,
  channelBytes: number,
  suffix: string,
  encoding: PixelLayout["encoding"],
): [string, PixelLayout] {
  return [
    `${channels}${channelBytes * 8}${suffix}`,
    { channels: channels.length, channelBytes, encoding, blueFirst: channels === "bgra" },
  ];
}

export const pixelFormats: ReadonlyMap<string, PixelLayout> = new Map([
  ...["r", "rg", "rgba"].flatMap((channels) =>
    suffixes.flatMap(([suffix, encoding, sizes]) => sizes.map((size) => entry(channels, size, suffix, encoding))),
  ),
  entry("bgra", 1, "Unorm", "unorm"),
  entry("rgba", 1, "Unorm_srgb", "srgb"),
  entry("bgra", 1, "Unorm_srgb", "srgb"),
]);

/** The scalars with which a shader may read and write a format. */
export function componentTypes({ encoding }: PixelLayout): string[] {
  if (encoding === "unsigned_integer") return ["uint", "ushort"];
  return encoding === "signed_integer" ? ["int", "short"] : ["float", "half"];
}
