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

export type Role = keyof typeof USUAL_NAMES;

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
