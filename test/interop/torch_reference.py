"""Evaluates the cases of test/support/torch.js with PyTorch, in float64. Each line in and out is a list."""

import base64
import json
import sys

import numpy as np
import torch
import torch.nn.functional as F


def decode(given):
    array = np.frombuffer(base64.b64decode(given["data"])).reshape(given["shape"])
    dtype = torch.float64 if "float" in given["dtype"] else torch.bool if given["dtype"] == "bool" else torch.int64
    return torch.tensor(array).to(dtype).requires_grad_(dtype == torch.float64)


def encode(value):
    data = value.detach().to(torch.float64).contiguous().numpy().tobytes()
    return {"shape": list(value.shape), "data": base64.b64encode(data).decode()}


def call(layer, names, tensors, *inputs, **options):
    """Runs a layer with these tensors for its parameters and buffers."""
    trained = dict(layer.double().named_parameters())
    state = {name: each if name in trained else each.detach().clone() for name, each in zip(names, tensors, strict=True)}
    return torch.func.functional_call(layer, state, inputs, options)


class BasicBlock(torch.nn.Module):
    """The block of He et al., 2015, with a projection on its shortcut."""

    def __init__(self, channels, filters, stride):
        super().__init__()
        self.conv1 = torch.nn.Conv2d(channels, filters, 3, stride, 1, bias=False)
        self.conv2 = torch.nn.Conv2d(filters, filters, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = torch.nn.BatchNorm2d(filters), torch.nn.BatchNorm2d(filters)
        projection = torch.nn.Conv2d(channels, filters, 1, stride, bias=False)
        self.downsample = torch.nn.Sequential(projection, torch.nn.BatchNorm2d(filters))

    def forward(self, x):
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


def optimize(start, make):
    parameter = start.detach().clone().requires_grad_()
    optimizer = make([parameter])
    for step in range(6):
        parameter.grad = parameter.detach().cos() * step
        torch.nn.utils.clip_grad_norm_([parameter], 9)
        optimizer.step()
    return parameter.detach()


def answer(case):
    inputs = [decode(given) for given in case["inputs"]]
    names = {**globals(), "x": inputs, **dict(zip("abcde", inputs, strict=False))}
    result = torch.as_tensor(eval(case["theirs"], names))
    found = {"result": encode(result)}
    if case["gradients"] and result.requires_grad:
        weights = ((torch.arange(result.numel()) * 37 % 23 - 11) / 8).reshape(result.shape)
        floats = [each for each in inputs if each.requires_grad]
        gradients = torch.autograd.grad((result * weights).sum(), floats, materialize_grads=True)
        found["gradients"] = [encode(each) for each in gradients]
    return found


torch.set_default_dtype(torch.float64)
for line in sys.stdin:
    print(json.dumps([answer(case) for case in json.loads(line)]), flush=True)
