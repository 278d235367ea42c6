// Reads a tokenizer's files, in each of the layouts that transformers has saved.

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { Located } from "../io/hub.js";
import { fromVocabulary } from "./vocabulary-files.js";

/** A folder, or a repository on the Hub. */
export interface Files {
  readonly location: string;
  /** Undefined if there is no such file. */
  find(name: string): Promise<Located | undefined>;
}

/** tokenizer_config.json, over special_tokens_map.json. */
export interface TokenizerConfig {
  readonly tokenizer_class?: string;
  readonly model_max_length?: number;
  readonly padding_side?: "left" | "right";
  readonly truncation_side?: "left" | "right";
  readonly chat_template?: string | { name: string; template: string }[];
  readonly additional_special_tokens?: readonly string[];
  readonly added_tokens_decoder?: Readonly<Record<string, { content: string }>>;
  readonly [field: string]: unknown;
}

export interface SavedTokenizer {
  /** As in tokenizer.json. */
  readonly definition: object;
  readonly config: TokenizerConfig;
  /** By name. A lone template is "default". */
  readonly templates: Readonly<Record<string, string>>;
  /** Why a file of settings could not be looked for. Encoding needs none, so this is told only if one is missed. */
  readonly unreached: Error | undefined;
}

const textOf = async (file: Located | undefined): Promise<string | undefined> =>
  file && existsSync(file.path) ? new TextDecoder().decode(await readFile(file.path)) : undefined;

function parse<Contents = Record<string, number>>(name: string, text: string | undefined): Contents | undefined {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (cause) {
    throw new SyntaxError(`${name} is not JSON (${(cause as Error).message})`, { cause });
  }
}

function templatesIn({ chat_template: saved }: TokenizerConfig): Record<string, string> {
  if (Array.isArray(saved)) return Object.fromEntries(saved.map(({ name, template }) => [name, template]));
  return typeof saved === "string" ? { default: saved } : {};
}

/** Undefined if there are no files that a tokenizer can be made from. `main` is the name of its tokenizer.json. */
export async function readTokenizer(files: Files, main: string): Promise<SavedTokenizer | undefined> {
  let unreached: Error | undefined;
  const read = async (name: string): Promise<string | undefined> => textOf(await files.find(name));
  const readSettings = async (name: string): Promise<string | undefined> =>
    textOf(await files.find(name).catch((error: Error) => void (unreached ??= error)));
  const [whole, settings, specials, template] = await Promise.all([
    read(main),
    ...["tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"].map(readSettings),
  ]);
  const config: TokenizerConfig = {
    ...parse("special_tokens_map.json", specials),
    ...parse("tokenizer_config.json", settings),
  };
  let definition = parse<object>(main, whole);
  if (whole === undefined) {
    if (main !== "tokenizer.json") return undefined;
    const [words, vocab, merges, added] = await Promise.all(
      ["vocab.txt", "vocab.json", "merges.txt", "added_tokens.json"].map(read),
    );
    const parts = { words, merges, vocab: parse("vocab.json", vocab), added: parse("added_tokens.json", added) };
    definition = fromVocabulary(parts, config);
    if (!definition) return undefined;
    // Here the settings say how text is split.
    if (unreached) throw unreached;
  }
  const templates = template === undefined ? templatesIn(config) : { default: template };
  const forTools = template && (await readSettings("additional_chat_templates/tool_use.jinja"));
  return {
    definition: definition!,
    config,
    templates: forTools ? { ...templates, tool_use: forTools } : templates,
    unreached,
  };
}
