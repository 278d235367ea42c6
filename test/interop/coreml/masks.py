"""Masks and indices, whose numbers coremltools narrows to 16 bits, against PyTorch in float32."""

import functools

import coremltools as ct
import numpy as np
import torch
import transformers
from networks import Lambda, convert
from torch import nn

LOWEST = torch.finfo(torch.float32).min
LENGTH = ct.RangeDim(1, 16, default=6)


def triangles(add):
    def square(x, value):
        return torch.full((x.shape[0], x.shape[0]), value)

    def future(x):
        return torch.arange(x.shape[0])[None] > torch.arange(x.shape[0])[:, None]

    masks = {
        "triu of infinity": lambda x: square(x, -torch.inf).triu(1),
        "tril of infinity": lambda x: square(x, -torch.inf).tril(-2),
        "triu of the lowest float, times a test": lambda x: square(x, LOWEST).triu(1) * future(x),
        "the lowest float times a test": lambda x: LOWEST * future(x).float(),
    }
    x = torch.randn(6, 6)
    for name, mask in masks.items():
        module = Lambda(lambda x, mask=mask: (x + mask(x)).softmax(-1))
        for kind in ["mlprogram", "neuralnetwork"]:
            model = convert(module, x, kind, [ct.TensorType("x", (LENGTH, LENGTH))])
            add(f"{name}, as {kind}", model, [({"x": x}, {"y": module(x)})], 0.01)


class Padded(nn.Module):
    """Makes its masks of the lowest float, as the models in packages converted from transformers 4 do."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        length, kept = ids.shape[1], mask[:, None, None].float()
        causal = torch.full((length, length), LOWEST).triu(1)[None, None].clone()
        causal[..., :length] = causal[..., :length].masked_fill(causal[..., :length] + kept == 0, LOWEST)
        masks = {"attention_mask": (1 - kept) * LOWEST, "decoder_attention_mask": causal}
        return self.model(input_ids=ids, decoder_input_ids=ids, use_cache=False, return_dict=False, **masks)[0]


def stock_models(add):
    sizes = {"vocab_size": 50, "d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    module = Padded(transformers.T5Model(transformers.T5Config(**sizes, attn_implementation="eager"))).eval()
    ids = torch.randint(50, (1, 6), dtype=torch.int32)
    masks = [torch.tensor([mask], dtype=torch.int32) for mask in [[1] * 6, [1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1]]]
    # Before iOS 18, the mask is put together with a scatter.
    for length, target in [(6, ct.target.iOS15), (LENGTH, ct.target.iOS18)]:
        inputs = [ct.TensorType(name, (1, length), dtype=np.int32) for name in ["ids", "mask"]]
        traced = torch.jit.trace(module, (ids, masks[1]), check_trace=False)
        settings = {"minimum_deployment_target": target, "skip_model_load": True}
        model = ct.convert(traced, inputs=inputs, outputs=[ct.TensorType("y")], **settings)
        runs = [({"ids": ids, "mask": mask}, {"y": module(ids, mask)}) for mask in masks]
        add(f"T5 in float16, for {target.name}", model, runs, 0.03)


def indices(add):
    ids = torch.tensor([[50256, 6, 70001, 40000]], dtype=torch.int32)
    module = Lambda(lambda x: x.gather(1, (x[:, 1:] % 3).long()))
    add("a gather of ids past 16 bits", convert(module, ids), [({"x": ids}, {"y": module(ids)})], 0)
    x = torch.randn(40_000)
    module = Lambda(lambda x: x[: x.shape[0] // 10_000])
    model = convert(module, x, inputs=[ct.TensorType("x", (ct.RangeDim(1, 48_000, default=40_000),))])
    add("a length past 15 bits", model, [({"x": x}, {"y": module(x)})], 0.01)


def write(add):
    # We do not know what Apple's runtime makes of these.
    add = functools.partial(add, runtime="metalbook")
    triangles(add)
    stock_models(add)
    indices(add)
