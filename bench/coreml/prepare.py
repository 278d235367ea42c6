"""Converts the benchmark's models for each runtime, and saves PyTorch's float32 answers. Usage: prepare.py FOLDER"""

import logging
import sys
import warnings
from pathlib import Path

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")

import coremltools as ct
import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

FOLDER = Path(sys.argv[1])
DECODERS = ["openai-community/gpt2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
TEXT = "The lighthouse keeper climbed the stairs at dusk, lit the lamp, and watched the boats come home. "


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.fc = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.Linear(512, 1000)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(width // 2, 64), width), Block(width, width)) for width in (64, 128, 256, 512)
        )
        self.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class MiniLM(nn.Module):
    NAME = "sentence-transformers/all-MiniLM-L6-v2"

    def __init__(self):
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(self.NAME, attn_implementation="eager")

    def forward(self, ids, mask):
        return self.bert(ids, mask)[0]


def convert(name, module, **inputs):
    example = tuple(inputs.values())
    arrays = {key: x.numpy() for key, x in inputs.items()}
    ct.convert(
        torch.jit.trace(module.eval(), example, check_trace=False),
        inputs=[ct.TensorType(key, x.shape, dtype=x.dtype.type) for key, x in arrays.items()],
        outputs=[ct.TensorType("y", dtype=np.float32)],
        minimum_deployment_target=ct.target.iOS18,
        skip_model_load=True,
    ).save(str(FOLDER / f"{name}.mlpackage"))
    torch.onnx.export(module, example, FOLDER / f"{name}.onnx", input_names=list(inputs), dynamo=False)
    np.savez(FOLDER / f"{name}.npz", expected=module(*example).numpy(), **arrays)


torch.manual_seed(1)
torch.set_grad_enabled(False)
convert("resnet18", ResNet18(), image=torch.randn(1, 3, 224, 224))
encoded = transformers.AutoTokenizer.from_pretrained(MiniLM.NAME)(TEXT * 5, padding="max_length", max_length=128)
convert(
    "minilm", MiniLM(), ids=torch.tensor([encoded.input_ids]).int(), mask=torch.tensor([encoded.attention_mask]).int()
)
for name in DECODERS:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    ids = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    np.savez(FOLDER / f"{Path(name).name}.npz", ids=ids[0].int().numpy(), expected=model(ids).logits[0].numpy())
(FOLDER / "prepared").touch()
