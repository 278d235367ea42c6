"""decoders.ts in eager PyTorch, for bench/models/own-decoder.ts. Each line of input gets a line of output."""

import json
import math
import re
import sys
import time
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import nn

device = sys.argv[1]
torch.set_num_threads(int(sys.argv[2]))
# cuDNN builds a plan for each new length, which makes a step over ten times as slow.
torch.backends.cuda.enable_cudnn_sdp(False)
POSITIONS, PRIME = 2048, 1_000_003


def noise(shape, seed):
    spread = torch.arange(seed * 1009, seed * 1009 + math.prod(shape), device=device).mul_(48271)
    return spread.remainder_(PRIME).square_().remainder_(PRIME).float().div_(PRIME).sub_(0.5).view(shape)


def weights_of(shapes, size, dtype):
    def make(name, seed):
        scaled = noise(shapes[name], seed) * (3 / math.sqrt(size.width))
        return (scaled + 1 if re.search("norm.*weight", name) else scaled).to(dtype)

    return {name: make(name, seed) for seed, name in enumerate(sorted(shapes))}


def split_heads(x, heads):
    return x.view(1, x.shape[1], heads, -1).transpose(1, 2)


def join_heads(x):
    return x.transpose(1, 2).reshape(1, x.shape[2], -1)


def extend(entry, keys, values):
    entry[0] = torch.cat([entry[0], keys], 2)
    entry[1] = torch.cat([entry[1], values], 2)
    return entry


def attend_by_hand(q, k, v):
    return (q @ k.transpose(2, 3) / math.sqrt(q.shape[3])).softmax(-1) @ v


class Gpt2Block(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.heads, width = size.heads, size.width
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, size.hidden), nn.Linear(size.hidden, width)

    def forward(self, x, entry):
        q, k, v = (split_heads(part, self.heads) for part in self.qkv(self.norm1(x)).chunk(3, -1))
        x = x + self.out(join_heads(F.scaled_dot_product_attention(q, *extend(entry, k, v))))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Gpt2(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(size.vocabulary, size.width), nn.Embedding(POSITIONS, size.width)
        self.blocks = nn.ModuleList(Gpt2Block(size) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width)

    def forward(self, ids, cache):
        start = cache[0][0].shape[2]
        x = self.tokens(ids) + self.positions(torch.arange(start, start + ids.shape[1], device=device))
        for block, entry in zip(self.blocks, cache, strict=True):
            x = block(x, entry)
        return F.linear(self.norm(x[:, -1]), self.tokens.weight)


def gpt2_by_hand(size, dtype):
    width, hidden = size.width, size.hidden
    own = {"norm1": [width], "norm2": [width], "qkv": [width, 3 * width], "out": [width, width]}
    own |= {"up": [width, hidden], "down": [hidden, width]}
    layers = {"norm": [width]} | {f"{at}.{name}": shape for at in range(size.layers) for name, shape in own.items()}
    shapes = {"tokens": [size.vocabulary, width], "positions": [POSITIONS, width]}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    w = weights_of(shapes, size, dtype)

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(x, name):
        return F.layer_norm(x, (width,), w[f"{name}.weight"], w[f"{name}.bias"])

    def decode(ids, cache):
        start = cache[0][0].shape[2]
        x = w["tokens"][ids] + w["positions"][start : start + ids.shape[1]]
        for at in range(size.layers):
            parts = linear(norm(x, f"{at}.norm1"), f"{at}.qkv").chunk(3, -1)
            q, k, v = (split_heads(part, size.heads) for part in parts)
            x = x + linear(join_heads(attend_by_hand(q, *extend(cache[at], k, v))), f"{at}.out")
            x = x + linear(F.gelu(linear(norm(x, f"{at}.norm2"), f"{at}.up")), f"{at}.down")
        return norm(x[:, -1], "norm") @ w["tokens"].T

    return decode


class LlamaBlock(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.heads, self.key_heads, width, hidden = size.heads, size.keyHeads, size.width, size.hidden
        narrow = width // size.heads * size.keyHeads
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.q, self.k, self.v, self.out, self.gate, self.up = (
            nn.Linear(width, outputs, bias=False) for outputs in (width, narrow, narrow, width, hidden, hidden)
        )
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x, entry, rotate, attend):
        h = self.norm1(x)
        q, k = rotate(split_heads(self.q(h), self.heads)), rotate(split_heads(self.k(h), self.key_heads))
        x = x + self.out(join_heads(attend(q, *extend(entry, k, split_heads(self.v(h), self.key_heads)))))
        h = self.norm2(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    """PyTorch has no function for RoPE, so both kinds rotate by hand."""

    def __init__(self, size, dtype, is_by_hand):
        super().__init__()
        self.tokens = nn.Embedding(size.vocabulary, size.width)
        self.blocks = nn.ModuleList(LlamaBlock(size) for _ in range(size.layers))
        self.norm = nn.RMSNorm(size.width, 1e-6)
        half, repeats = size.width // size.heads // 2, size.heads // size.keyHeads
        frequencies = torch.tensor([10000 ** (-(at % half) / half) for at in range(2 * half)], device=device)
        angles = torch.arange(POSITIONS, device=device)[:, None] * frequencies
        self.half_length, self.tables = half, (angles.cos().to(dtype), angles.sin().to(dtype))
        self.attend = (
            (lambda q, k, v: attend_by_hand(q, k.repeat_interleave(repeats, 1), v.repeat_interleave(repeats, 1)))
            if is_by_hand
            else (lambda q, k, v: F.scaled_dot_product_attention(q, k, v, enable_gqa=True))
        )

    def forward(self, ids, cache):
        start, half = cache[0][0].shape[2], self.half_length
        cos, sin = (table[start : start + ids.shape[1]] for table in self.tables)

        def rotate(x):
            return x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin

        x = self.tokens(ids)
        for block, entry in zip(self.blocks, cache, strict=True):
            x = block(x, entry, rotate, self.attend)
        return F.linear(self.norm(x[:, -1]), self.tokens.weight)


def make_decoder(style, size, dtype):
    if style == "gpt2 by hand":
        return gpt2_by_hand(size, dtype)
    with torch.device(device):
        model = Gpt2(size) if style == "gpt2 modules" else Llama(size, dtype, style == "llama by hand")
    shapes = {name: each.shape for name, each in model.state_dict().items()}
    model.load_state_dict(weights_of(shapes, size, dtype), assign=True)
    return model.eval()


def sample(logits):
    values, ids = logits.topk(40)
    return ids.gather(-1, torch.multinomial((values.float() / 0.8).softmax(-1), 1))


def run(decode, cache, steps, reads):
    """Gives the milliseconds of a step."""
    ids = torch.tensor([[1]], device=device)
    ids.item()
    start = time.perf_counter()
    for _ in range(steps):
        ids = sample(decode(ids, cache))
        if reads:
            ids.item()
    ids.item()
    return (time.perf_counter() - start) * 1000 / steps


def serve():
    print(json.dumps(torch.__version__ if device == "cpu" or torch.cuda.is_available() else None), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "style" in request:
            size, dtype = SimpleNamespace(**request["size"]), getattr(torch, request["dtype"])
            decode = make_decoder(request["style"], size, dtype)
            answer = None
        elif "context" in request:
            shape = [1, size.keyHeads, request["context"], size.width // size.heads]
            cache = [[noise(shape, 2 * at + side).to(dtype) for side in (0, 1)] for at in range(size.layers)]
            copy = [list(entry) for entry in cache]
            logits = [decode(torch.tensor([[token]], device=device), copy) for token in request["tokens"]]
            answer = logits[-1].float().flatten().tolist()
        else:
            answer = run(decode, cache, request["steps"], request["reads"])
        print(json.dumps(answer), flush=True)


with torch.inference_mode():
    serve()
