"""Trains one model in PyTorch for bench/training.ts. Each line of input is a request, and gets a line of output."""

import json
import re
import sys
import time
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

CLASSES, SIDE, VOCABULARY = 10, 32, 96

case, device = json.loads(sys.argv[1]), sys.argv[2]
if case["model"]["kind"] == "LoRA":
    from peft import LoraConfig, get_peft_model
    from transformers import AutoConfig, AutoModelForCausalLM
torch.set_num_threads(int(sys.argv[3]))
# float32 is float32 on both sides.
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
is_gpu = device == "cuda"
wait = torch.cuda.synchronize if is_gpu else lambda: None


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        parts = self.qkv(self.norm1(x)).chunk(3, -1)
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts
        )
        x = x + self.out(
            F.scaled_dot_product_attention(q, k, v, is_causal=True)
            .transpose(1, 2)
            .reshape(x.shape)
        )
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Gpt(nn.Module):
    def __init__(self, positions, width, heads, layers):
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.places = nn.Parameter(torch.zeros(positions, width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, VOCABULARY)

    def forward(self, ids):
        return self.head(self.norm(self.blocks(self.tokens(ids) + self.places)))


def normed_conv(channels, filters, size, stride=1):
    return nn.Sequential(
        nn.Conv2d(channels, filters, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(filters),
    )


class Residual(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        stride = 1 if channels == filters else 2
        self.first, self.second = (
            normed_conv(channels, filters, 3, stride),
            normed_conv(filters, filters, 3),
        )
        self.shortcut = (
            nn.Identity() if stride == 1 else normed_conv(channels, filters, 1, stride)
        )

    def forward(self, x):
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


class Adapted(nn.Module):
    def __init__(self, config, weights, targets):
        super().__init__()
        base = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(**config), dtype=getattr(torch, weights)
        )
        self.model = get_peft_model(base, LoraConfig(r=8, target_modules=targets))

    def forward(self, ids):
        return self.model(ids, use_cache=False).logits.float()


def build(kind, batch, widths=None, blocks=None, **sizes):
    if kind == "LoRA":
        ids = torch.randint(VOCABULARY, (2, batch, sizes.pop("positions")))
        return Adapted(**sizes), *ids
    if kind == "GPT":
        return Gpt(**sizes), *torch.randint(VOCABULARY, (2, batch, sizes["positions"]))
    head, labels = nn.Linear(widths[-1], CLASSES), torch.randint(CLASSES, (batch,))
    if kind == "MLP":
        hidden = [
            layer
            for pair in pairwise(widths)
            for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))
        ]
        return nn.Sequential(*hidden, head), torch.randn(batch, widths[0]), labels
    stages = [
        Residual(*pair)
        for pair in pairwise(
            [widths[0]] + [width for width in widths for _ in range(blocks)]
        )
    ]
    stem, pool = (
        [normed_conv(3, widths[0], 3), nn.ReLU(inplace=True)],
        [nn.AdaptiveAvgPool2d(1), nn.Flatten()],
    )
    return (
        nn.Sequential(*stem, *stages, *pool, head),
        torch.randn(batch, 3, SIDE, SIDE),
        labels,
    )


def resident_bytes(field):
    return 1024 * int(
        re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    )


if is_gpu and not torch.cuda.is_available():
    print("false", flush=True)
    sys.exit()
# An optimizer's first use imports much of PyTorch, which is no part of a model's memory.
torch.optim.AdamW([torch.ones(1, device=device, requires_grad=True)]).step()
if not is_gpu:
    Path("/proc/self/clear_refs").write_text("5")
idle_bytes = resident_bytes("VmRSS")

with torch.device(device):
    network, x, y = build(**case["model"])
# The faster layout, except for cuDNN's float32.
if x.dim() == 4 and not (is_gpu and case["dtype"] == "float32"):
    network, x = (
        network.to(memory_format=torch.channels_last),
        x.to(memory_format=torch.channels_last),
    )
optimizer = torch.optim.AdamW(
    network.parameters(), lr=1e-3, fused=True, capturable=is_gpu
)


def loss_of(x, y):
    with torch.autocast(
        device, torch.bfloat16, enabled=case["dtype"] == "bfloat16", cache_enabled=False
    ):
        return F.cross_entropy(network(x).flatten(0, -2), y.flatten())


def step(forward=loss_of):
    optimizer.zero_grad()
    loss = forward(x, y)
    loss.backward()
    optimizer.step()
    return loss.detach()


def compiled():
    forward = torch.compile(loss_of)
    return lambda: step(forward)


def in_graph():
    """The whole step, optimizer included, as one launch."""
    work, stream, graph = compiled(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    wait()
    with torch.cuda.graph(graph):
        loss = work()
    return lambda: graph.replay() or loss


makers, steps = {"plain": lambda: step, "compiled": compiled, "graph": in_graph}, {}
print("true", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    wait()
    if is_gpu:
        torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    if request["mode"] not in steps:
        steps[request["mode"]] = makers[request["mode"]]()
    work = steps[request["mode"]]
    for _ in range(request["steps"]):
        loss = work()
    loss = loss.item()
    wait()
    ms = (time.perf_counter() - start) * 1000 / request["steps"]
    peak = (
        torch.cuda.max_memory_allocated()
        if is_gpu
        else resident_bytes("VmHWM") - idle_bytes
    )
    print(json.dumps({"ms": ms, "loss": loss, "peakBytes": peak}), flush=True)
