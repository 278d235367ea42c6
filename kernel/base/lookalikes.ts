/** What people end up with under a file's name, by how it starts. */
const LOOKALIKES: [RegExp, string][] = [
  [/^$/, "it is empty"],
  [/^version https:\/\/git-lfs/, "it is a Git LFS pointer, not the file itself. Run `git lfs pull`"],
  [/^\s*<(!doctype|html)/i, "it is a web page, not the file itself. Download the raw file"],
  [/^GGUF/, "it is a GGUF model. Use its .safetensors edition"],
  [/^\x80\p{Cc}/u, "it is a Python pickle. Save it as .npy or .safetensors"],
  [/^\p{Cc}\x8b/u, "it is compressed with gzip. Unpack it first"],
  [/^.{4}ftyp(.{4})*?(hei[cxms]|hev[cx])/s, "it is a HEIC photo, which cannot be decoded. Export it as JPEG or PNG"],
];

export const START_BYTES = 64;

/** Says what a file is, if its first bytes show that it is something else than was expected. */
export function lookalikeOf(start: Buffer): string | undefined {
  const text = start.toString("latin1", 0, START_BYTES);
  return LOOKALIKES.find(([pattern]) => pattern.test(text))?.[1];
}
