"""Times PyTorch for bench/tensor.ts. Each line of input is a request, and gets a line of output."""

import json
import sys
import time

import torch
import torch.nn.functional as F

device = sys.argv[1]
torch.set_num_threads(int(sys.argv[2]))
# float32 is float32 on both sides.
torch.backends.cudnn.allow_tf32 = False
torch.set_grad_enabled(False)
wait = torch.cuda.synchronize if device == "cuda" else lambda: None


def sample(logits, k, p):
    """Sorts only what it must: the top k, if there is one."""
    values, ids = logits.topk(k) if k else logits.sort(descending=True)
    probs = (values - logits.logsumexp(-1, keepdim=True)).exp() if k else values.softmax(-1)
    probs = probs.masked_fill(probs.cumsum(-1) - probs >= p, 0)
    return ids.gather(-1, torch.multinomial(probs, 1)).tolist()


def make(shape, dtype, scale=1, order=None):
    made = torch.randn(shape, device=device, dtype=getattr(torch, dtype)) * scale
    return made.permute(order) if order else made


def prepare(inputs, code):
    tensors = dict(zip("abc", [make(**each) for each in inputs], strict=False))
    names = {"torch": torch, "F": F, "sample": sample, **tensors}
    # Compiled into the loop, so that a tiny operation pays for no call of ours.
    exec(f"def repeat(count):\n    for _ in range(count): {code}", names)  # noqa: S102
    return names["repeat"]


print(json.dumps(torch.__version__ if device == "cpu" or torch.cuda.is_available() else None), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "code" in request:
        repeat = None
        repeat = prepare(request["inputs"], request["code"])
        repeat(2)
    samples = []
    for _ in range(request["samples"]):
        wait()
        start = time.perf_counter()
        repeat(request["calls"])
        wait()
        samples.append((time.perf_counter() - start) * 1e6 / request["calls"])
    print(json.dumps(samples), flush=True)
