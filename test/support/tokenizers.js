const special = (content, id) => ({
  id,
  content,
  single_word: false,
  lstrip: false,
  rstrip: false,
  normalized: false,
  special: true,
});

const WORDS = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "cat", "##s", ".", "the", "sat", "on"];

/** A tokenizer.json in BERT's style, with eleven tokens. */
export const TOKENIZER = {
  version: "1.0",
  added_tokens: WORDS.slice(0, 3).map(special),
  normalizer: null,
  pre_tokenizer: { type: "BertPreTokenizer" },
  post_processor: { type: "BertProcessing", cls: ["[CLS]", 1], sep: ["[SEP]", 2] },
  decoder: { type: "WordPiece", prefix: "##", cleanup: false },
  model: {
    type: "WordPiece",
    unk_token: "[UNK]",
    continuing_subword_prefix: "##",
    max_input_chars_per_word: 100,
    vocab: Object.fromEntries(WORDS.map((word, id) => [word, id])),
  },
};
