// A model's files, in a folder or in one commit of a repository on the Hub.

import { existsSync, readdirSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Json } from "../base/json.js";
import { lookalikeOf } from "../base/lookalikes.js";
import { isKeyed } from "../base/validate.js";
import { locate, type Located } from "./hub.js";
import { isMissingFile, isUnreachedFile, localPath, missingFile, type Location } from "./location.js";

export const isFile = (path: string): boolean => existsSync(path) && statSync(path).isFile();

/** The file, or undefined if there is none. */
async function ifPresent(finding: Promise<Located>): Promise<Located | undefined> {
  const file = await finding.catch((error: Error) => {
    if (!isMissingFile(error)) throw error;
  });
  return file && isFile(file.path) ? file : undefined;
}

/** As the user wrote it, with no slash at its end. */
export function placeOf(operation: string, location: Location): string {
  return (typeof location === "string" ? location : localPath(operation, location)).replace(/(?<=.)\/+$/, "");
}

export class Folder {
  /** What `readBytes` has read, which a saved model takes along. */
  readonly files = new Map<string, Uint8Array>();
  readonly #found = new Map<string, Promise<Located | undefined>>();
  #isCacheOnly = false;

  private constructor(
    readonly location: string,
    private readonly config: Located,
  ) {}

  /** `configName` is the one file that it must have. */
  static async open(location: Location, operation: string, configName: string): Promise<Folder> {
    const place = placeOf(operation, location);
    const config = await locate(operation, `${place}/${configName}`);
    if (!isFile(config.path)) throw missingFile(`Cannot load ${place}: it has no ${configName}.`);
    const folder = new Folder(place, config);
    folder.#found.set(configName, Promise.resolve(config));
    return folder;
  }

  /** Undefined if there is no such file. */
  find(name: string): Promise<Located | undefined> {
    if (!this.#found.has(name)) this.#found.set(name, this.#search(name));
    return this.#found.get(name)!;
  }

  /** For a file that the model cannot do without. */
  async require(name: string): Promise<Located> {
    const file = await this.config.beside(name);
    if (isFile(file.path)) return file;
    throw this.fault(`it has no ${name}`);
  }

  /** Undefined if there is no such file. */
  async readBytes(name: string): Promise<Buffer | undefined> {
    const file = await this.find(name);
    const bytes = file && (await readFile(file.path));
    if (bytes) this.files.set(name, bytes);
    return bytes;
  }

  /** Undefined if there is no such file. */
  async readJson<Contents = Json>(name: string): Promise<Contents | undefined> {
    const bytes = await this.readBytes(name);
    return bytes && this.parseJson<Contents>(name, bytes);
  }

  parseJson<Contents = Json>(name: string, bytes: Buffer): Contents {
    let contents: unknown;
    try {
      contents = JSON.parse(new TextDecoder().decode(bytes));
    } catch (error) {
      throw this.fault(`${name}: ${lookalikeOf(bytes) ?? `it is not JSON in UTF-8 (${(error as Error).message})`}`);
    }
    if (isKeyed(contents) || Array.isArray(contents)) return contents as Contents;
    throw this.fault(`${name} does not hold an object`);
  }

  fault(problem: string): Error {
    return new Error(`Cannot load ${this.location}: ${problem}.`);
  }

  async #search(name: string): Promise<Located | undefined> {
    const cached = dirname(this.config.path);
    if (this.#isCacheOnly && !existsSync(join(cached, name))) return undefined;
    return ifPresent(this.config.beside(name)).catch((error: Error) => {
      // `hf download` leaves no note of what a repository lacks. Where the weights are cached, so are the small files.
      if (!isUnreachedFile(error) || !readdirSync(cached).some((each) => each.endsWith(".safetensors"))) throw error;
      this.#isCacheOnly = true;
      return undefined;
    });
  }
}
