// NumPy's .npz format: a zip archive of .npy files.

import { Readable } from "node:stream";
import { crc32 } from "node:zlib";
import type { Entry as Member, ZipFile } from "yauzl";
import { quote } from "../base/validate.js";
import { Source } from "./entry.js";

/** Deflate cannot do better, so a member that claims to has a wrong header. */
const MAX_COMPRESSION = 1032;

/** Zip's earliest date, which NumPy writes too, so that the same arrays give the same file. */
const NO_DATE = { mtime: new Date(1980, 0, 1), forceDosTimestamp: true };

/** Finder adds these when it makes an archive. */
const isLitter = (path: string): boolean => /(^|\/)(__MACOSX\/|\.DS_Store$)|\/$/.test(path);

/**
 * Calls `check` with the names of the members to be read, which are `names` or all, and then `read` for each. It must
 * read its source in order, and to the end.
 */
export async function readNpz<T>(
  path: string,
  archive: Source,
  names: readonly string[] | undefined,
  signal: AbortSignal,
  check: (names: readonly string[]) => void,
  read: (member: Source, name: string) => Promise<T>,
): Promise<[string, T][]> {
  const damaged = (error: Error): never => {
    throw archive.fault(`it is a truncated or damaged zip archive (${error.message.replace(/\.$/, "")})`);
  };
  const { openPromise } = await import("yauzl");
  const zip = await openPromise(path, { autoClose: false }).catch(damaged);
  let stream: Readable | undefined;
  const close = (): void => {
    stream?.destroy();
    zip.close();
  };
  signal.addEventListener("abort", close);
  try {
    const members = await listMembers(zip).catch(damaged);
    if ([...members.keys()].some((name) => /(^|\/)data\.pkl$/.test(name))) {
      throw archive.fault("it is a PyTorch checkpoint, which is a pickle. Save it as .safetensors");
    }
    const arrays: [string, T][] = [];
    const chosen = names ?? [...members.keys()];
    check(chosen);
    for (const name of chosen) {
      const member = members.get(name);
      if (!member) throw archive.fault(`it has no array ${quote(name)}; it has ${quote([...members.keys()])}`);
      if (member.uncompressedSize > member.compressedSize * MAX_COMPRESSION || member.compressedSize > archive.size) {
        throw archive.fault(`its header is wrong: ${quote(name)} cannot hold ${member.uncompressedSize} bytes`);
      }
      stream = await zip.openReadStreamPromise(member).catch(damaged);
      const reader = new MemberReader(stream);
      const next = (bytes: Buffer): Promise<number> => reader.read(bytes).catch(damaged);
      arrays.push([
        name,
        await read(new Source(`${quote(name)} from ${archive.name}`, member.uncompressedSize, next), name),
      ]);
      if (reader.checksum !== member.crc32) damaged(new Error(`the checksum of ${quote(name)} is wrong`));
      stream.destroy();
    }
    return arrays;
  } finally {
    close();
  }
}

async function listMembers(zip: ZipFile): Promise<Map<string, Member>> {
  const members = new Map<string, Member>();
  for await (const member of zip.eachEntry()) {
    if (!isLitter(member.fileName)) members.set(member.fileName.replace(/\.npy$/, ""), member);
  }
  return members;
}

class MemberReader {
  checksum = 0;
  readonly #chunks: AsyncIterator<Buffer>;
  #pending: Buffer = Buffer.alloc(0);

  constructor(stream: Readable) {
    this.#chunks = stream[Symbol.asyncIterator]();
  }

  async read(into: Buffer): Promise<number> {
    if (this.#pending.length === 0) this.#pending = (await this.#chunks.next()).value ?? this.#pending;
    const count = this.#pending.copy(into);
    this.checksum = crc32(into.subarray(0, count), this.checksum);
    this.#pending = this.#pending.subarray(count);
    return count;
  }
}

/** The bytes of an archive of these .npy files, as `numpy.savez_compressed` or `numpy.savez` would write it. */
export async function npzStream(
  files: [name: string, bytes: Iterable<Uint8Array>][],
  compress: boolean,
): Promise<Readable> {
  const { ZipFile } = await import("yazl");
  const zip = new ZipFile();
  const output = zip.outputStream as Readable;
  // It may fail before it is read. The reader is told all the same.
  output.on("error", () => {});
  zip.on("error", (error) => output.destroy(error));
  for (const [name, bytes] of files) {
    if (/\\|^\/|^[a-z]:|(^|\/)\.\.\//i.test(name))
      throw new TypeError(`save: ${quote(name)} cannot be a name in .npz.`);
    zip.addReadStreamLazy(`${name}.npy`, { compress, ...NO_DATE }, (give) =>
      give(
        null,
        Readable.from(bytes, { objectMode: false }).on("error", (error) => output.destroy(error)),
      ),
    );
  }
  zip.end();
  return output;
}
