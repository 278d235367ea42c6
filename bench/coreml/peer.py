"""Times the peers of bench/coreml.ts. Usage: peer.py FOLDER THREADS. Each line in names a task; each out is its seconds."""

import sys
import time
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
import transformers

FOLDER, THREADS = sys.argv[1], int(sys.argv[2])
PROMPT, TOKENS, TOP_K, TOP_P = 8, 128, 50, 0.9
torch.set_num_threads(THREADS)
torch.set_grad_enabled(False)
transformers.logging.set_verbosity_error()


@cache
def gpt2(device):
    """The time does not depend on the weights, so these are random. A CPU is quickest in float32."""
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    return model.to(device, torch.float16 if device == "cuda" else torch.float32)


def generate(device):
    ids = torch.arange(PROMPT, device=device)[None]
    settings = {"do_sample": True, "top_k": TOP_K, "top_p": TOP_P, "max_new_tokens": TOKENS, "min_new_tokens": TOKENS}
    return lambda: gpt2(device).generate(ids, pad_token_id=0, **settings).tolist()


def graph(device):
    """One step of decoding and sampling as a CUDA graph, over a cache just long enough. Tokens are read at the end."""
    body, length = gpt2(device).transformer, PROMPT + TOKENS
    kv = torch.zeros(12, 2, 1, 12, length, 64, device=device, dtype=torch.float16)
    token, position = (torch.zeros(1, dtype=torch.long, device=device) for _ in range(2))
    places = torch.arange(length, device=device)
    tokens = torch.zeros_like(places)

    def step():
        x, mask = body.wte(token) + body.wpe(position), (places <= position).view(1, 1, 1, -1)
        for (keys, values), block in zip(kv, body.h):
            q, k, v = block.attn.c_attn(block.ln_1(x)).view(3, 1, 12, 1, 64)
            keys.index_copy_(2, position, k)
            values.index_copy_(2, position, v)
            x = x + block.attn.c_proj(F.scaled_dot_product_attention(q, keys, values, mask).view(1, -1))
            x = x + block.mlp.c_proj(F.gelu(block.mlp.c_fc(block.ln_2(x)), approximate="tanh"))
        best, ids = F.linear(body.ln_f(x), body.wte.weight)[0].float().topk(TOP_K)
        chances = best.softmax(0)
        chances = chances * (chances.cumsum(0) - chances < TOP_P)
        token.copy_(ids.gather(0, (chances / torch.empty_like(chances).exponential_()).argmax(0, True)))
        tokens.index_copy_(0, position, token)
        position.add_(1)

    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        step()

    def run():
        position.fill_(PROMPT)
        for _ in range(TOKENS):
            captured.replay()
        tokens.tolist()

    return run


def onnx(name):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(f"{FOLDER}/{name}.onnx", options, providers=["CPUExecutionProvider"])
    inputs = {key: x for key, x in np.load(f"{FOLDER}/{name}.npz").items() if key != "expected"}
    return lambda: session.run(None, inputs)


@cache
def task(kind, argument):
    run = {"generate": generate, "graph": graph, "onnx": onnx}[kind](argument)
    run()
    return run


for line in sys.stdin:
    kind, argument, calls = line.split()
    run = task(kind, argument)
    start = time.perf_counter()
    for _ in range(int(calls)):
        run()
    print((time.perf_counter() - start) / int(calls), flush=True)
