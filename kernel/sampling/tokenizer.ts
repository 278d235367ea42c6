import { readFile } from "node:fs/promises";
import { locateFile } from "../tensor/files/hub.js";

export interface Tokenizer {
  /** The ids of a text, with whatever special tokens the model expects around it. */
  encode(text: string): number[];
  decode(tokenIds: ArrayLike<number>): string;
}

/** Loads a model's tokenizer.json, given the file, its folder, or `hf:owner/repo`. */
export async function loadTokenizer(location: string): Promise<Tokenizer> {
  const file = /\.json$/i.test(location) ? location : `${location.replace(/\/$/, "")}/tokenizer.json`;
  const text = new TextDecoder().decode(await readFile(await locateFile("loadTokenizer", file)));
  const { Tokenizer } = await import("@huggingface/tokenizers");
  try {
    const tokenizer = new Tokenizer(JSON.parse(text), {});
    return {
      encode: (input) => tokenizer.encode(input).ids,
      decode: (tokenIds) =>
        tokenIds.length === 0 ? "" : tokenizer.decode(Array.from(tokenIds), { clean_up_tokenization_spaces: false }),
    };
  } catch (cause) {
    throw new Error(`Cannot load ${file} as a tokenizer: ${(cause as Error).message}`, { cause });
  }
}
