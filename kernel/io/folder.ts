// A model's files, in a folder or in one commit of a repository on the Hub.

import { readFile } from "node:fs/promises";
import type { Json } from "../base/json.js";
import { lookalikeOf } from "../base/lookalikes.js";
import { isKeyed } from "../base/validate.js";
import { locate, type Located } from "./hub.js";
import { isMissingFile, localPath, type Location } from "./location.js";

export class Folder {
  private constructor(
    /** As the user wrote it, with no slash at its end. */
    readonly location: string,
    private readonly configName: string,
    private readonly config: Located,
  ) {}

  /** `configName` is the one file that it must have. */
  static async open(
    location: Location,
    operation: string = "models.load",
    configName: string = "config.json",
  ): Promise<Folder> {
    const place = (typeof location === "string" ? location : localPath(operation, location)).replace(/\/+$/, "");
    return new Folder(place, configName, await locate(operation, `${place}/${configName}`));
  }

  /** Undefined if there is no such file. */
  async find(name: string): Promise<Located | undefined> {
    if (name === this.configName) return this.config;
    return this.config.beside(name).catch((error: Error) => {
      if (!isMissingFile(error)) throw error;
      return undefined;
    });
  }

  /** Undefined if there is no such file. */
  async readJson<Contents = Json>(name: string): Promise<Contents | undefined> {
    const file = await this.find(name);
    if (!file) return undefined;
    const bytes = await readFile(file.path);
    let contents: unknown;
    try {
      contents = JSON.parse(new TextDecoder().decode(bytes));
    } catch (error) {
      throw this.fault(`${name}: ${lookalikeOf(bytes) ?? `it is not JSON (${(error as Error).message})`}`);
    }
    if (isKeyed(contents) || Array.isArray(contents)) return contents as Contents;
    throw this.fault(`${name} does not hold an object`);
  }

  fault(problem: string): Error {
    return new Error(`Cannot load ${this.location}: ${problem}.`);
  }
}
