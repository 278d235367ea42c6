"""Times PyTorch, and NumPy, for bench/tensor.ts. Each line of input is a request, and gets a line of output."""

import json
import math
import sys
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

device = sys.argv[1]
torch.set_num_threads(int(sys.argv[2]))
# float32 is float32 on both sides.
torch.backends.cudnn.allow_tf32 = False
wait = torch.cuda.synchronize if device == "cuda" else lambda: None
is_usable = device == "cpu" or torch.cuda.is_available()
normal, uniform = torch.from_numpy(np.load(sys.argv[3])).to(device if is_usable else "cpu")


def draw_token(logits, k, p):
    """Sorts only what it must: the top k, if there is one."""
    values, ids = logits.topk(k) if k else logits.sort(descending=True)
    probs = (values - logits.logsumexp(-1, keepdim=True)).exp() if k else values.softmax(-1)
    probs = probs.masked_fill(probs.cumsum(-1) - probs >= p, 0)
    return ids.gather(-1, torch.multinomial(probs, 1))


def numbers(pool, shape, which):
    first, count = which * 1_000_003, math.prod(shape)
    long = pool if first + count <= len(pool) else pool.tile(-(-(first + count) // len(pool)))
    return long[first : first + count].clone().reshape(shape)


def make(which, shape, dtype, range=None, layout=None, **_):
    """As in inputs.ts."""
    is_turned = layout == "transposed" and len(shape) > 1
    stored = [shape[-1], *shape[:-1]] if is_turned else shape
    if layout in ("sliced", "stepped"):
        stored = [*shape[:-1], shape[-1] + 3 if layout == "sliced" else 2 * shape[-1]]
    made = (
        numbers(uniform, stored, which) * (range[1] - range[0]) + range[0] if range else numbers(normal, stored, which)
    )
    made = (made if "float" in dtype else made.floor()).to(getattr(torch, dtype))
    if is_turned:
        return made.movedim(0, -1)
    return made[..., 1:-2] if layout == "sliced" else made[..., ::2] if layout == "stepped" else made


def digest(result):
    real = (result.real + result.imag if result.is_complex() else result.float()).detach()
    found = [(real * numbers(normal, real.shape, 7)).sum().item(), real.norm().item()]
    return found if all(map(math.isfinite, found)) else [None, None]


def timer(code, names, sample_microseconds):
    """Gives a function that takes one sample."""
    # Compiled into the loop, so that a tiny operation pays for no call of ours.
    exec(f"def repeat(count):\n    for _ in range(count): {code}", names)  # noqa: S102

    def microseconds(calls):
        start = time.perf_counter()
        names["repeat"](calls)
        wait()
        return (time.perf_counter() - start) * 1e6 / calls

    calls = 1
    for _ in range(2):
        each = microseconds(calls)
        calls = math.ceil(sample_microseconds / each)
        # Some halves have no kernel but a plain loop, which need not be timed again.
        if each > 250_000:
            return lambda: each
    return lambda: microseconds(calls)


def prepare(inputs, code, isGradient, sample, numpy=None, setup="", prepare="a"):
    tensors = {name: make(which, **each) for which, (name, each) in enumerate(zip("abcdefgh", inputs, strict=False))}
    names = {"torch": torch, "F": F, "sample": draw_token, "device": device, **tensors}
    exec(f"a = {prepare}\n{setup}", names)  # noqa: S102
    if isGradient:
        result = eval(code, names)
        names["weights"] = make(len(inputs), list(result.shape), str(result.dtype).removeprefix("torch."))
        free = [
            name
            for name, each in zip(tensors, inputs, strict=True)
            if "float" in each["dtype"] and "isConstant" not in each
        ]
        names.update({name: names[name].detach().requires_grad_() for name in free})
        code = f"torch.autograd.grad((({code}) * weights).sum(), [{', '.join(free)}])"
    results = eval(code, names)
    digests = [digest(each) for each in (results if isinstance(results, tuple) else [results])]
    timers = [timer(code, names, sample)]
    if numpy:
        timers.append(timer(numpy, {name: each.numpy() for name, each in tensors.items()}, sample))
    return timers, digests


def settle():
    """Threads spin for a while after their work, and must not take a core from the other side's."""
    while device == "cpu" and sum(") R " in stat.read_text() for stat in Path("/proc/self/task").glob("*/stat")) > 1:
        time.sleep(0.002)


print(json.dumps(torch.__version__ if is_usable else None), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "code" in request:
        timers = None
        try:
            timers, answer = prepare(**request)
        except RuntimeError as error:
            answer = str(error).splitlines()[0]
    else:
        answer = [timers[request["which"]]() for _ in range(request["samples"])]
    settle()
    print(json.dumps(answer), flush=True)
