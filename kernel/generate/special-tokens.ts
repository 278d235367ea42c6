// The tokens that have a role, such as padding.

/** Older files leave these to the tokenizer's class. Each role's usual names are BERT's, RoBERTa's and GPT-2's. */
const USUAL_NAMES = {
  bos: ["<s>", "<|endoftext|>"],
  eos: ["</s>", "<|endoftext|>"],
  unk: ["[UNK]", "<unk>", "<|endoftext|>"],
  pad: ["[PAD]", "<pad>"],
  cls: ["[CLS]"],
  sep: ["[SEP]"],
  mask: ["[MASK]", "<mask>"],
};

type Role = keyof typeof USUAL_NAMES;

export interface SpecialTokens {
  /** The token that begins a text, if there is one. */
  readonly bosToken: string | undefined;
  /** The id of `bosToken`. */
  readonly bosTokenId: number | undefined;
  /** The token that ends a text, if there is one. */
  readonly eosToken: string | undefined;
  /** The id of `eosToken`. */
  readonly eosTokenId: number | undefined;
  /** The token that stands for what is not in the vocabulary, if there is one. */
  readonly unkToken: string | undefined;
  /** The id of `unkToken`. */
  readonly unkTokenId: number | undefined;
  /** The token that fills a short row, if there is one. */
  readonly padToken: string | undefined;
  /** The id of `padToken`. */
  readonly padTokenId: number | undefined;
  /** The token that a classifier reads, if there is one. */
  readonly clsToken: string | undefined;
  /** The id of `clsToken`. */
  readonly clsTokenId: number | undefined;
  /** The token that parts the texts of a pair, if there is one. */
  readonly sepToken: string | undefined;
  /** The id of `sepToken`. */
  readonly sepTokenId: number | undefined;
  /** The token that hides a word for the model to guess, if there is one. */
  readonly maskToken: string | undefined;
  /** The id of `maskToken`. */
  readonly maskTokenId: number | undefined;
}

/** The text of each role's token. `has` says whether a usual name may stand in for one that `config` leaves out. */
export function specialTokensOf(
  config: Readonly<Record<string, unknown>>,
  has: (token: string) => boolean,
): Record<Role, string | undefined> {
  const entries = Object.entries(USUAL_NAMES).map(([role, names]) => {
    // It is saved as its text, as an object that has it, or as null.
    const saved = config[`${role}_token`] as { content?: string } | null | undefined;
    return [role, saved === undefined ? names.find(has) : (saved?.content ?? saved ?? undefined)];
  });
  return Object.fromEntries(entries);
}
