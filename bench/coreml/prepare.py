"""Converts the benchmark's models for each runtime, and saves PyTorch's float32 answers. Usage: prepare.py FOLDER"""

import logging
import subprocess
import sys
import warnings
from pathlib import Path

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")

import coremltools as ct
import coremltools.optimize.coreml as compression
import numpy as np
import torch
import transformers
from networks import NETWORKS, TEXT
from torch import nn

FOLDER = Path(sys.argv[1])
DECODERS = ["openai-community/gpt2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
FLEXIBLE = ["minilm", "t5-small", "lstm"]
WIDTH = 1024


def to_core_ml(module, inputs, flexible_axis=None):
    def type_of(name, x):
        shape = [ct.RangeDim(1, 512, n) if axis == flexible_axis else n for axis, n in enumerate(x.shape)]
        return ct.TensorType(name, shape, dtype=x.numpy().dtype.type)

    return ct.convert(
        torch.jit.trace(module.eval(), tuple(inputs.values()), check_trace=False),
        inputs=[type_of(name, x) for name, x in inputs.items()],
        outputs=[ct.TensorType("y", dtype=np.float32)],
        minimum_deployment_target=ct.target.iOS18,
        skip_model_load=True,
    )


def save(model, name):
    model.save(str(FOLDER / f"{name}.mlpackage"))


def network(name):
    module, inputs = NETWORKS[name]()
    save(to_core_ml(module, inputs, 1 if name in FLEXIBLE else None), name)
    example = tuple(inputs.values())
    torch.onnx.export(module, example, FOLDER / f"{name}.onnx", input_names=list(inputs), dynamo=False)
    arrays = {key: x.numpy() for key, x in inputs.items()}
    np.savez(FOLDER / f"{name}.npz", expected=module.eval()(*example).numpy(), **arrays)


def same_layers():
    """Feed-forward blocks as linear layers, and as the 1 × 1 convolutions that models for the Neural Engine have."""
    sizes = [(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)] * 2
    palette = compression.OpPalettizerConfig("uniform", nbits=4)
    levels = compression.OpLinearQuantizerConfig(dtype="int4", granularity="per_block", block_size=32)
    for kind, layer, shape, axis in [
        ("linear", nn.Linear, (1, 8, WIDTH), 1),
        ("conv", lambda *size: nn.Conv2d(*size, 1), (1, WIDTH, 1, 8), 3),
    ]:
        module = nn.Sequential(*(each for size in sizes for each in (layer(*size), nn.ReLU())))
        model = to_core_ml(module, {"x": torch.randn(shape)}, axis)
        save(model, f"{kind}-float16")
        save(compression.palettize_weights(model, compression.OptimizationConfig(palette)), f"{kind}-palettised")
        save(compression.linear_quantize_weights(model, compression.OptimizationConfig(levels)), f"{kind}-int4")


def decoder(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    ids = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    np.savez(FOLDER / f"{Path(name).name}.npz", ids=ids[0].int().numpy(), expected=model(ids).logits[0].numpy())


def int4_decoder(name):
    """By ONNX Runtime's own builder. Accuracy level 1 keeps the inputs of products as floats, and 4 rounds them to bytes."""
    for inputs, level in [("floats", 1), ("bytes", 4)]:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", name, "-p", "int4", "-e", "cpu"]
        places = ["-o", FOLDER / f"int4-{inputs}", "-c", FOLDER / "downloads"]
        options = ["--extra_options", "hf_token=false", f"accuracy_level={level}"]
        subprocess.run(builder + places + options, check=True, stdout=subprocess.DEVNULL)


torch.manual_seed(1)
torch.set_grad_enabled(False)
for each in NETWORKS:
    if not (FOLDER / f"{each}.npz").exists():
        network(each)
same_layers()
for each in DECODERS:
    decoder(each)
int4_decoder(DECODERS[2])
(FOLDER / "prepared").touch()
