"""Runs transformers on the cases that test/support/transformers.js describes, and leaves its results beside each."""

import json
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file


def tiny_model(case, folder):
    """Every tensor is random, so that no bias of zeros or norm of ones can hide a mistake."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(folder)
    config._attn_implementation = "eager"
    model = getattr(transformers, case["class"])(config)
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5)
        else:
            tensor.normal_(float(name.endswith("weight")), 0.2)
    model.save_pretrained(folder, max_shard_size=case.get("shardBytes", 10**9))
    return model


def answer(case):
    folder = Path(case["folder"])
    if "task" in case:
        import pipelines

        if "class" in case:
            tiny_model(case, folder)
        output = getattr(pipelines, case["task"])(case, folder)
        return save_file({"output": output.contiguous()}, folder / "expected.safetensors")
    if "source" in case:
        model = getattr(transformers, case["class"]).from_pretrained(
            case["source"], dtype=torch.float32, attn_implementation="eager"
        )
    else:
        model = tiny_model(case, folder)
    model.train(case.get("training", False))
    inputs = load_file(folder / "inputs.safetensors")
    inputs = {name: each if each.is_floating_point() else each.long() for name, each in inputs.items()}
    with torch.set_grad_enabled(case["gradients"]):
        output = model(**inputs)[case.get("output", "logits")]
    if "attention_mask" in inputs and output.ndim == 3:
        output = output * inputs["attention_mask"][..., None]
    results = {"output": output.detach()}
    if case["gradients"]:
        weights = ((torch.arange(output.numel()) * 37 % 23) - 11) / 8
        (output * weights.reshape(output.shape)).sum().backward()
        for name, tensor in model.named_parameters():
            results[f"gradients/{name}"] = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
    if "prompt" in case:
        ids = torch.tensor([case["prompt"]])
        settings = {"max_new_tokens": case["maxTokens"], "do_sample": False, "eos_token_id": None}
        results["greedy"] = model.generate(ids, attention_mask=torch.ones_like(ids), **settings)[0, ids.shape[1] :].int()
    save_file({name: each.contiguous() for name, each in results.items()}, folder / "expected.safetensors")


transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
for each in json.load(sys.stdin):
    answer(each)
