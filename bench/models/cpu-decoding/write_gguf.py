"""write_gguf.py FOLDER FILE: a Llama or GPT-2 in Hugging Face's layout, as a GGUF file of float32 for llama.cpp."""

import json
import sys
from pathlib import Path

import gguf
from safetensors.torch import load_file

folder = Path(sys.argv[1])
config = json.loads((folder / "config.json").read_text())
is_llama = config["model_type"] == "llama"
writer = gguf.GGUFWriter(sys.argv[2], config["model_type"])

if is_llama:
    layers, heads, key_heads = config["num_hidden_layers"], config["num_attention_heads"], config["num_key_value_heads"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
else:
    layers, heads = config["n_layer"], config["n_head"]
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
writer.add_block_count(layers)
writer.add_head_count(heads)
writer.add_vocab_size(config["vocab_size"])

if (folder / "tokenizer.json").exists():
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if is_llama else "gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
else:
    writer.add_tokenizer_model("none")

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GPT2, layers)
for name, weight in load_file(folder / "model.safetensors").items():
    if name.endswith(".attn.bias"):
        continue
    if ".c_" in name and weight.ndim == 2:
        weight = weight.T
    if ".q_proj." in name or ".k_proj." in name:
        # llama.cpp rotates neighbours, where transformers rotates a head's two halves.
        count = heads if ".q_proj." in name else key_heads
        weight = weight.reshape(count, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
    writer.add_tensor(names.get_name(name, (".weight", ".bias")), weight.float().contiguous().numpy())
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
