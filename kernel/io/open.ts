import { open } from "node:fs/promises";
import { resolve } from "node:path";
import { Source, type Reader } from "./entry.js";

/** Holds a file open while `use` runs, or until the signal aborts. Errors call it `label`. */
export async function withFile<T>(
  file: string,
  label: string,
  signal: AbortSignal,
  use: (source: Source, path: string) => Promise<T>,
): Promise<T> {
  const path = resolve(file);
  const handle = await open(path);
  const close = (): Promise<void> => handle.close();
  signal.addEventListener("abort", close);
  try {
    const status = await handle.stat();
    const reader: Reader = async (bytes, at) => (await handle.read(bytes, 0, bytes.length, at)).bytesRead;
    const source = new Source(label, status.size, reader);
    if (!status.isFile()) throw source.fault("it is not a file");
    return await use(source, path);
  } finally {
    signal.removeEventListener("abort", close);
    await close();
  }
}
