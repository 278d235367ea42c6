// What tokenizer.json would say, for a checkpoint that has only vocab.txt, or vocab.json and merges.txt.

import { specialTokensOf } from "./special-tokens.js";
import type { TokenizerConfig } from "./tokenizer-files.js";

export type Vocabulary = Readonly<Record<string, number>>;
type Definition = Record<string, unknown> & { model: Record<string, unknown> & { vocab: Vocabulary } };

interface Parts {
  /** vocab.txt */
  readonly words: string | undefined;
  readonly vocab: Vocabulary | undefined;
  readonly merges: string | undefined;
  /** added_tokens.json */
  readonly added: Vocabulary | undefined;
}

const linesOf = (text: string): string[] => text.replace(/\r?\n$/, "").split(/\r?\n/);

function wordPiece(vocab: Vocabulary, config: TokenizerConfig): Definition {
  const { unk, cls, sep } = specialTokensOf(config, () => true);
  return {
    normalizer: {
      type: "BertNormalizer",
      clean_text: true,
      handle_chinese_chars: config.tokenize_chinese_chars ?? true,
      strip_accents: config.strip_accents ?? null,
      lowercase: config.do_lower_case ?? true,
    },
    pre_tokenizer: { type: "BertPreTokenizer" },
    model: { type: "WordPiece", vocab, unk_token: unk, continuing_subword_prefix: "##" },
    post_processor: { type: "BertProcessing", cls: [cls], sep: [sep] },
    decoder: { type: "WordPiece", prefix: "##", cleanup: true },
  };
}

function byteLevel(vocab: Vocabulary, merges: string, config: TokenizerConfig): Definition {
  return {
    normalizer: null,
    pre_tokenizer: { type: "ByteLevel", add_prefix_space: config.add_prefix_space ?? false },
    model: { type: "BPE", vocab, merges: linesOf(merges).filter((line) => !line.startsWith("#version")) },
    post_processor: null,
    decoder: { type: "ByteLevel" },
  };
}

/** Undefined for any tokenizer but BERT's and GPT-2's, since the rules of the others are only in their Python. */
export function fromVocabulary(
  { words, vocab, merges, added }: Parts,
  config: TokenizerConfig,
): Definition | undefined {
  const isA = (classes: RegExp): boolean => !config.tokenizer_class || classes.test(config.tokenizer_class);
  let definition: Definition;
  if (words !== undefined && isA(/^(Distil|Mobile)?BertTokenizer|^ElectraTokenizer/)) {
    definition = wordPiece(Object.fromEntries(linesOf(words).map((word, id) => [word, id])), config);
  } else if (vocab && merges !== undefined && isA(/^GPT2Tokenizer/) && !config.add_bos_token) {
    // RoBERTa saves the same files, with no class, and puts tokens around each text.
    if (!config.tokenizer_class && !("<|endoftext|>" in vocab)) return undefined;
    definition = byteLevel(vocab, merges, config);
  } else {
    return undefined;
  }
  const ids: Vocabulary = { ...definition.model.vocab, ...added };
  const roles = specialTokensOf(config, (token) => Object.hasOwn(ids, token));
  const specials = [...Object.values(roles), ...(config.additional_special_tokens ?? [])];
  const tokens = new Map<string, object>();
  for (const content of [...specials, ...Object.keys(added ?? {})])
    if (content && Object.hasOwn(ids, content))
      tokens.set(content, { id: ids[content], content, special: specials.includes(content) });
  for (const [id, token] of Object.entries(config.added_tokens_decoder ?? {}))
    tokens.set(token.content, { ...token, id: Number(id) });
  return { ...definition, added_tokens: [...tokens.values()] };
}
