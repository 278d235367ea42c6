"""transformers on the GPU, compiled with a static cache. Answers each line of JSON with another."""

import json
import sys
import time
import warnings

import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.utils.logging.disable_progress_bar()
# It is about the rotary angles, which are the only product in float32.
warnings.filterwarnings("ignore", "TensorFloat32")
model = None


def milliseconds(work):
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def load(folder):
    global model
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).cuda()
    model.generation_config.eos_token_id = None


def generate(prompts, tokens, temperature, topK):
    ids = torch.tensor(prompts, device="cuda")
    options = {"do_sample": True, "temperature": temperature, "top_k": topK, "max_new_tokens": tokens, "pad_token_id": 0}
    # A static cache makes transformers compile the step. A lone token takes no step, and is sooner done without.
    if tokens > 1:
        options["cache_implementation"] = "static"

    def work():
        result = model.generate(ids, attention_mask=torch.ones_like(ids), **options).tolist()
        assert len(result[0]) == ids.shape[1] + tokens

    elapsed = milliseconds(work)
    assert tokens == 1 or hasattr(model, "_compiled_call"), "transformers did not compile its step"
    return elapsed


@torch.no_grad()
def logits(rows, columns):
    return model(torch.tensor(rows, device="cuda"), logits_to_keep=1).logits[:, 0, :columns].float().tolist()


def bandwidth():
    """Bytes read and written in a second."""
    source = torch.randn(2**28, device="cuda")
    target = torch.empty_like(source)
    best = min(milliseconds(lambda: [target.copy_(source) for _ in range(20)]) for _ in range(3))
    return 20 * 2 * source.nbytes / best * 1000


print(json.dumps(transformers.__version__ if torch.cuda.is_available() else None), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps(globals()[request.pop("call")](**request)), flush=True)
