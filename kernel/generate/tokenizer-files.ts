// Reads a tokenizer's files, in each of the layouts that transformers has saved.

import { basename } from "node:path";
import { Folder } from "../io/folder.js";
import { isMissingFile, missingFile } from "../io/location.js";
import { fromVocabulary, type Vocabulary } from "./vocabulary-files.js";

const [DEFINITION, WORDS, VOCAB] = ["tokenizer.json", "vocab.txt", "vocab.json"];
const [CONFIG, SPECIAL_TOKENS, TEMPLATE] = ["tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"];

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
  /** Gives the contents of its tokenizer.json, which are slow to parse. */
  define(): object;
  readonly config: TokenizerConfig;
  /** By name. A lone template is "default". */
  readonly templates: Readonly<Record<string, string>>;
  /** Why its settings could not be fetched. Encoding needs none, so this is told only if a template is wanted. */
  readonly unreached?: Error;
}

const textIn = async (folder: Folder, name: string): Promise<string | undefined> => {
  const bytes = await folder.readBytes(name);
  return bytes && new TextDecoder().decode(bytes);
};

function templatesIn({ chat_template: saved }: TokenizerConfig): Record<string, string> {
  if (Array.isArray(saved)) return Object.fromEntries(saved.map(({ name, template }) => [name, template]));
  return typeof saved === "string" ? { default: saved } : {};
}

async function readSettings(folder: Folder): Promise<Omit<SavedTokenizer, "define">> {
  try {
    await Promise.all([CONFIG, SPECIAL_TOKENS, TEMPLATE].map((name) => folder.find(name)));
  } catch (error) {
    return { config: {}, templates: {}, unreached: error as Error };
  }
  const config = { ...(await folder.readJson(SPECIAL_TOKENS)), ...(await folder.readJson(CONFIG)) } as TokenizerConfig;
  const template = await textIn(folder, TEMPLATE);
  if (template === undefined) return { config, templates: templatesIn(config) };
  const forTools = await textIn(folder, "additional_chat_templates/tool_use.jinja");
  return { config, templates: { default: template, ...(forTools && { tool_use: forTools }) } };
}

/** Undefined if there are no files that a tokenizer can be made from. */
export async function readTokenizer(folder: Folder): Promise<SavedTokenizer | undefined> {
  const [whole, settings] = await Promise.all([folder.readBytes(DEFINITION), readSettings(folder)]);
  if (whole) return { define: () => folder.parseJson(DEFINITION, whole), ...settings };
  // Here the settings say how text is split.
  if (settings.unreached) throw settings.unreached;
  const [words, merges, vocab, added] = await Promise.all([
    textIn(folder, WORDS),
    textIn(folder, "merges.txt"),
    folder.readJson<Vocabulary>(VOCAB),
    folder.readJson<Vocabulary>("added_tokens.json"),
  ]);
  const definition = fromVocabulary({ words, merges, vocab, added }, settings.config);
  return definition && { define: () => definition, ...settings };
}

/** Reads a tokenizer that is not part of a model. `place` is its folder, or its JSON file under any name. */
export async function readTokenizerAt(place: string): Promise<SavedTokenizer> {
  const file = /\.json$/i.test(place) ? basename(place) : undefined;
  const location = file ? place.slice(0, -file.length) || "." : place;
  let missing: Error | undefined;
  for (const name of file ? [file] : [DEFINITION, WORDS, VOCAB]) {
    const folder = await Folder.open(location, "loadTokenizer", name).catch((error: Error) => {
      if (file || !isMissingFile(error)) throw error;
      missing ??= error;
    });
    if (!folder) continue;
    // The settings beside a file of another name may be another tokenizer's.
    if (file && file !== DEFINITION) {
      const definition = (await folder.readJson(file))!;
      return { define: () => definition, config: {}, templates: {} };
    }
    const saved = await readTokenizer(folder);
    if (saved) return saved;
  }
  throw missingFile(
    `${missing!.message} BERT's vocab.txt would do, or GPT-2's vocab.json and merges.txt. For any other kind, ` +
      `transformers' AutoTokenizer.from_pretrained(folder).save_pretrained(folder) writes a ${DEFINITION}.`,
  );
}
