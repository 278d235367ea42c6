// Fetches one version of a file, over as many connections as it takes.

import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { Replacement } from "../../base/atomic-file.js";
import { announceDownload, type DownloadProgress } from "../download-listener.js";
import { urlOf, type HubFile } from "./address.js";
import { agreesWith, isChecksum } from "./checksum.js";
import { ask } from "./request.js";
import { Transient, withRetries } from "./retry.js";
import { endpoint, timeoutMs } from "./settings.js";
import { commitOf, etagOf, lengthOf, Refusal, type Version } from "./version.js";

/** The bytes are not those of the version: they were damaged on the way, or the file has changed. */
export class WrongBytes extends Error {}

class Transfer {
  #received = 0;
  #size: number | undefined;
  #url: URL;
  /** What the answer that began the file called it. */
  #firstEtag: string | undefined;
  #progress: DownloadProgress | undefined;

  constructor(
    private readonly file: HubFile,
    private readonly version: Version,
    private readonly target: Replacement,
    private readonly signal: AbortSignal,
  ) {
    this.#size = version.size;
    this.#url = version.url;
  }

  async run(): Promise<void> {
    try {
      // A connection that gets further than any before it has earned a new set of retries.
      for (let furthest = 0, isDone = false; !isDone; furthest = this.#received) {
        isDone = await withRetries(this.signal, () =>
          this.#receive().then(
            () => true,
            (error) => (error instanceof Transient && this.#received > furthest ? false : Promise.reject(error)),
          ),
        );
      }
    } finally {
      this.#progress?.finish();
    }
    if (!(await agreesWith(this.version.etag, this.target.temporary, this.signal))) {
      throw new WrongBytes("its checksum is wrong");
    }
  }

  async #receive(): Promise<void> {
    // A connection may break after its last byte.
    if (this.#received > 0 && this.#received === this.#size) return;
    const response = await this.#connect();
    try {
      this.#seek(response);
      this.#size ??= lengthOf(response);
      this.#progress ??= announceDownload(this.file.path, this.#size ?? 0);
      for await (const chunk of bodyOf(response)) {
        if (this.#received + chunk.length > (this.#size ?? Infinity)) {
          throw new WrongBytes(`it has more than the ${this.#size} bytes that the Hub states`);
        }
        this.target.write(chunk);
        this.#received += chunk.length;
        this.#progress?.update(this.#received);
      }
    } finally {
      response.destroy();
    }
    if (this.#received < (this.#size ?? 0)) {
      const problem = `it ended after ${this.#received} of ${this.#size} bytes`;
      const isWhole = response.statusCode === 200 && lengthOf(response) === this.#received;
      throw isWhole ? new WrongBytes(problem) : new Transient(problem);
    }
  }

  async #connect(): Promise<IncomingMessage> {
    const { file, signal } = this;
    const headers = this.#received > 0 ? { range: `bytes=${this.#received}-` } : {};
    const question = { method: "GET", headers, timeoutMs: timeoutMs("HF_HUB_DOWNLOAD_TIMEOUT"), signal } as const;
    const { response } = await ask(this.#url, question);
    if (response.statusCode === 416) throw new WrongBytes("it changed on the Hub meanwhile");
    if (response.statusCode! < 300) return response;
    const atHub = urlOf(file, endpoint());
    if (this.#url.href === atHub.href) throw new Refusal(file, response);
    // The address in storage may have expired. The Hub redirects to a new one.
    this.#url = atHub;
    return this.#connect();
  }

  /** Goes on from where the last connection ended, or starts again if the server sends the whole file. */
  #seek(response: IncomingMessage): void {
    const { commit, etag } = this.version;
    const isRest = response.statusCode === 206;
    const hasMoved = (commitOf(response) ?? commit) !== commit && etagOf(response) !== etag;
    // With no checksum to come, only the server's word shows that the two parts are of one file.
    const isOther = isRest && this.#received > 0 && !isChecksum(etag) && etagOf(response) !== this.#firstEtag;
    if (hasMoved || isOther) throw new WrongBytes("it changed on the Hub meanwhile");
    const start = isRest ? Number(/^bytes (\d+)-/.exec(response.headers["content-range"] ?? "")?.[1]) : 0;
    if (!(start <= this.#received)) throw new WrongBytes("the server sent another part than was asked for");
    if (start === 0) this.#firstEtag = etagOf(response);
    this.target.truncate((this.#received = start));
  }
}

async function* bodyOf(response: IncomingMessage): AsyncGenerator<Buffer> {
  try {
    yield* response.headers["content-encoding"] === "gzip" ? pipeline(response, createGunzip(), () => {}) : response;
  } catch (error) {
    throw error instanceof Transient ? error : new Transient(`the connection broke (${(error as Error).message})`);
  }
}

export async function transfer(file: HubFile, version: Version, path: string, signal: AbortSignal): Promise<void> {
  const target = new Replacement(path, signal);
  try {
    await new Transfer(file, version, target, signal).run();
    target.commit();
  } finally {
    target.discard();
  }
}
