"""Times the peers of bench/coreml.ts. Usage: peer.py FOLDER THREADS. Each line in names a task; each out is its seconds."""

import json
import sys
import time
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F

FOLDER, THREADS = sys.argv[1], int(sys.argv[2])
PROMPT, TOKENS, TOP_K, TOP_P = 8, 128, 50, 0.9
torch.set_num_threads(THREADS)
torch.set_grad_enabled(False)


# The time does not depend on the weights, so they are random.
def generate(_):
    """On a CPU, which is quickest in float32."""
    import transformers

    transformers.logging.set_verbosity_error()
    model, ids = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval(), torch.arange(PROMPT)[None]
    settings = {"do_sample": True, "top_k": TOP_K, "top_p": TOP_P, "max_new_tokens": TOKENS, "min_new_tokens": TOKENS}
    return lambda: model.generate(ids, pad_token_id=0, **settings).tolist()


def graph(device):
    """One float16 step, sampling included, as a CUDA graph. Its cache is just long enough, and tokens are read last."""

    def weights(*shape):
        return torch.randn(shape, device=device, dtype=torch.float16) * 0.02

    length = PROMPT + TOKENS
    words, positions, norm = weights(50257, 768), weights(1024, 768), ([768], weights(768) + 1, weights(768))
    sizes = [(2304, 768), (768, 768), (3072, 768), (768, 3072)]
    layers = [[(weights(*size), weights(size[0])) for size in sizes] for _ in range(12)]
    kv = weights(12, 2, 1, 12, length, 64)
    token, position = (torch.zeros(1, dtype=torch.long, device=device) for _ in range(2))
    places = torch.arange(length, device=device)
    tokens = torch.zeros_like(places)

    def step():
        x = F.embedding(token, words) + F.embedding(position, positions)
        mask = torch.where(places <= position, 0, -torch.inf).half().view(1, 1, 1, -1)
        for (keys, values), (attend, mix, up, down) in zip(kv, layers):
            q, k, v = F.linear(F.layer_norm(x, *norm), *attend).view(3, 1, 12, 1, 64)
            keys.index_copy_(2, position, k)
            values.index_copy_(2, position, v)
            x = x + F.linear(F.scaled_dot_product_attention(q, keys, values, mask).reshape(1, -1), *mix)
            x = x + F.linear(F.gelu(F.linear(F.layer_norm(x, *norm), *up), approximate="tanh"), *down)
        best, ids = F.linear(F.layer_norm(x, *norm), words)[0].float().topk(TOP_K)
        probs = best.softmax(0)
        probs = probs * (probs.cumsum(0) - probs < TOP_P)
        token.copy_(ids.gather(0, (probs / torch.empty_like(probs).exponential_()).argmax(0, True)))
        tokens.index_copy_(0, position, token)
        position.add_(1)

    torch.cuda.synchronize()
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


def int4(inputs):
    import onnxruntime_genai as genai

    config = genai.Config(f"{FOLDER}/int4-{inputs}")
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": THREADS}}}}))
    model = genai.Model(config)
    params = genai.GeneratorParams(model)
    length = PROMPT + TOKENS
    params.set_search_options(do_sample=False, min_length=length, max_length=length)

    def run():
        generator = genai.Generator(model, params)
        generator.append_tokens(np.arange(PROMPT))
        while not generator.is_done():
            generator.generate_next_token()
        assert len(generator.get_sequence(0)) == length

    return run


@cache
def task(kind, argument):
    run = {"generate": generate, "graph": graph, "onnx": onnx, "int4": int4}[kind](argument)
    run()
    return run


for line in sys.stdin:
    kind, argument, calls = line.split()
    run = task(kind, argument)
    start = time.perf_counter()
    for _ in range(int(calls)):
        run()
    print((time.perf_counter() - start) / int(calls), flush=True)
