// The files of a model, on disk or on the Hub.

import { open, readFile, realpath, stat } from "node:fs/promises";
import { dirname, join, posix, sep } from "node:path";
import { lookalikeOf, START_BYTES } from "../../base/lookalikes.js";
import { noteFile } from "../../base/provenance/files.js";
import { locateFile } from "../../io/hub.js";
import { isMissingFile, missingFile } from "../../io/location.js";

async function startOf(path: string): Promise<Buffer> {
  const handle = await open(path);
  try {
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(START_BYTES));
    return buffer.subarray(0, bytesRead);
  } finally {
    await handle.close();
  }
}

/** Refuses what people end up with in place of a model's file. */
export async function checkFile(path: string, name: string): Promise<void> {
  if (!(await stat(path)).isFile()) throw new Error(`${name} is not a file`);
  const start = await startOf(path);
  const lookalike = start.toString("latin1").startsWith("PK\x03\x04")
    ? "it is a zip archive. Unpack it first"
    : lookalikeOf(start);
  if (lookalike) throw new Error(lookalike.replace(/^it/, () => name));
}

export class Folder {
  /** `root` is a path or an `hf:` address, and `inner` a folder within it. */
  constructor(
    readonly root: string,
    private readonly inner: string = "",
  ) {}

  within(relative: string): Folder {
    return new Folder(this.root, this.#fromRoot(relative));
  }

  /** The path on disk of one of its files. */
  async locate(relative: string): Promise<string> {
    const name = this.#fromRoot(relative);
    const path = await (this.root.startsWith("hf:")
      ? locateFile("coreml.load", `${this.root}/${name}`)
      : this.#follow(name));
    await checkFile(path, name);
    return path;
  }

  /** The same, or undefined if it has no such file. A file that is only out of reach is an error. */
  find(relative: string): Promise<string | undefined> {
    return this.locate(relative).catch((error: Error) => {
      if (isMissingFile(error)) return undefined;
      throw error;
    });
  }

  async text(relative: string): Promise<string> {
    return new TextDecoder().decode(await readFile(await this.locate(relative)));
  }

  async json<T>(relative: string): Promise<T> {
    const text = await this.text(relative);
    try {
      return JSON.parse(text) as T;
    } catch (cause) {
      throw new Error(`${relative} is truncated or damaged: ${(cause as Error).message}`, { cause });
    }
  }

  #fromRoot(relative: string): string {
    const name = posix.join(this.inner, relative);
    if (posix.isAbsolute(relative) || name.split("/")[0] === ".." || name.includes("\0")) {
      throw new Error(`the path ${JSON.stringify(relative)} leaves the model's folder`);
    }
    return name;
  }

  async #follow(name: string): Promise<string> {
    const root = await realpath(this.root);
    const path = await realpath(join(root, name)).catch((error: NodeJS.ErrnoException) => {
      throw error.code === "ENOENT" || error.code === "ENOTDIR" ? missingFile(`it has no file ${name}`) : error;
    });
    // In the Hub's cache, every file of a snapshot is a link into the "blobs" folder beside the snapshots. From there
    // Python may link on, to the one that all repositories share.
    const repo = /^(.*)\/snapshots\//.exec(root)?.[1];
    const isBlob = repo && (dirname(path) === join(repo, "blobs") || join(path, "../..") === join(repo, "../blobs"));
    if (!path.startsWith(join(root, sep)) && !isBlob) {
      throw new Error(`${name} is a link to ${path}, which leaves the model's folder`);
    }
    noteFile(join(this.root, name));
    return path;
  }
}
