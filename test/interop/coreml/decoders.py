"""Small language models with random weights, through the export command's converter, against transformers."""

import runpy
from pathlib import Path

import torch
import transformers

EXPORT = runpy.run_path(str(Path(__file__).parents[3] / "kernel/cli/export_decoder.py"))
SIZES = {"vocab_size": 90, "hidden_size": 64, "num_hidden_layers": 2, "initializer_range": 0.15}
CONFIGS = [
    transformers.GPT2Config(num_attention_heads=2, **SIZES),
    transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, intermediate_size=96, **SIZES),
]
# A prompt, single tokens, a few at once, and then one past a whole block of keys.
ENDS = [19, 20, 21, 22, 23, 26, 140, 141]


def write(add):
    for config in CONFIGS:
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        ids = torch.randint(config.vocab_size, (1, ENDS[-1]))
        logits = model(ids).logits
        runs = []
        for start, end in zip([0, *ENDS], ENDS):
            mask = torch.full((1, 1, end - start, end), -torch.inf).triu(start + 1)
            runs.append(({"inputIds": ids[:, start:end].int(), "causalMask": mask}, {"logits": logits[:, start:end]}))
        add(f"cached decoding with {config.model_type}", EXPORT["convert"](model, 160), runs, 0.03)
