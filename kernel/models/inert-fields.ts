// Fields that any config may have, and that change no model's results.

const words = (text: string): string[] => text.trim().split(/\s+/);

/** What transformers and other tools note about the file, or about how to run the model. */
const BOOKKEEPING = words(`
  transformers_version name_or_path model_name auto_map custom_pipelines tokenizer_class finetuning_task problem_type
  task_specific_params prefix label2id num_labels initializer_range use_cache return_dict output_attentions output_past
  output_hidden_states torchscript use_bfloat16 tf_legacy_loss gradient_checkpointing chunk_size_feed_forward
  attn_implementation use_flash_attention_2 loss_type transformers.js_config
`);

/** Older versions of transformers saved the defaults of generation here. */
const GENERATION = words(`
  max_length max_new_tokens min_length do_sample early_stopping num_beams num_beam_groups diversity_penalty temperature top_k top_p
  typical_p repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size bad_words_ids
  num_return_sequences output_scores return_dict_in_generate remove_invalid_values exponential_decay_length_penalty
  suppress_tokens begin_suppress_tokens cache_implementation
`);

export const INERT_FIELDS: readonly (string | RegExp)[] = [...BOOKKEEPING, ...GENERATION, /^_|^unsloth_|_token_ids?$/];
