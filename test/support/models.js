// Configs of tiny models.

export const GPT2 = { model_type: "gpt2", vocab_size: 50, n_embd: 32, n_layer: 2, n_head: 4, n_positions: 64 };

export const LLAMA = {
  model_type: "llama",
  vocab_size: 50,
  hidden_size: 32,
  intermediate_size: 48,
  num_hidden_layers: 2,
  num_attention_heads: 4,
  num_key_value_heads: 2,
  max_position_embeddings: 64,
};

const TRANSFORMER = { hidden_size: 32, intermediate_size: 48, num_hidden_layers: 2, num_attention_heads: 4 };

export const BERT = { model_type: "bert", ...TRANSFORMER, vocab_size: 50, max_position_embeddings: 24 };

export const DISTILBERT = {
  model_type: "distilbert",
  vocab_size: 50,
  dim: 32,
  hidden_dim: 48,
  n_layers: 2,
  n_heads: 4,
  max_position_embeddings: 24,
};

export const VIT = { model_type: "vit", ...TRANSFORMER, image_size: 16, patch_size: 4 };

export const RESNET = { model_type: "resnet", embedding_size: 16, hidden_sizes: [64, 128], depths: [2, 1] };

const WORDS = "the a cat dog sat ran on in mat park big small red and query : . ##s The Cat".split(" ");

/** A tokenizer for those encoders, which keeps capitals. */
export const WORDPIECE_FILES = {
  "vocab.txt": ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ...WORDS].join("\n"),
  "tokenizer_config.json": JSON.stringify({ do_lower_case: false, model_max_length: 24 }),
};
