"""Blocks of the common families of networks, large and uneven enough to reach each path of the merged layers."""

import coremltools as ct
import numpy as np
import torch
import torch.nn.functional as F
from coremltools.optimize import coreml as optimize
from networks import Lambda, convert
from torch import nn


def mobile():
    def run(x, stem, expand, wide, squeeze, excite, project, strided, dilated, grouped):
        x = F.relu6(4 * stem(x))
        y = F.hardswish(wide(F.hardtanh(expand(x), -0.25, 0.5)))
        y = y * excite(squeeze(y.mean((2, 3), keepdim=True)).relu()).sigmoid()
        x = (x + project(y)).relu()
        return grouped(dilated(F.silu(strided(x))))

    return Lambda(
        run,
        stem=nn.Conv2d(3, 24, 3, 2, 1),
        expand=nn.Conv2d(24, 72, 1),
        wide=nn.Conv2d(72, 72, 5, padding=2, groups=72),
        squeeze=nn.Conv2d(72, 18, 1),
        excite=nn.Conv2d(18, 72, 1),
        project=nn.Conv2d(72, 24, 1),
        strided=nn.Conv2d(24, 24, 3, 2, 1, groups=24),
        dilated=nn.Conv2d(24, 24, 3, padding=3, dilation=3, groups=24, bias=False),
        grouped=nn.Conv2d(24, 22, 3, groups=2),
    ), torch.randn(2, 3, 19, 67)


def detector():
    def run(x, first, inner, down, head):
        kept, changed = F.silu(first(x)).chunk(2, 1)
        x = torch.cat([kept, changed, changed + F.silu(inner(changed))], 1)
        coarse = F.max_pool2d(down(x), 5, 1, 2)
        resized = [F.interpolate(coarse, scale_factor=2.0, mode=mode) for mode in ("nearest", "bilinear")]
        return head(torch.cat([*resized, x], 1)).flatten(2).softmax(1)

    layers = {"first": nn.Conv2d(5, 32, 1), "inner": nn.Conv2d(16, 16, 3, padding=1), "down": nn.Conv2d(48, 16, 3, 2, 1)}
    return Lambda(run, head=nn.Conv2d(80, 3, 1), **layers), torch.randn(1, 5, 10, 14)


def sound():
    def run(x, first, each, mix):
        x = (first(x) + x.mean((1, 2), keepdim=True)).relu()
        return (mix(each(x)) + x).relu()

    layers = {"first": nn.Conv1d(4, 32, 5, 2), "each": nn.Conv1d(32, 32, 31, padding=15, groups=32)}
    return Lambda(run, mix=nn.Conv1d(32, 32, 1), **layers), torch.randn(2, 4, 75)


def shifted_windows():
    bias, mask = torch.randn(2, 9, 9), torch.randint(2, (4, 1, 9, 9)) * -100.0

    def run(x, qkv):
        windows = x.roll((-1, -1), (1, 2)).view(2, 3, 2, 3, 16).transpose(1, 2).reshape(4, 9, 16)
        q, k, v = qkv(windows).view(4, 9, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind()
        scores = (q @ k.transpose(-1, -2) + bias).view(1, 4, 2, 9, 9) + mask
        return scores.view(4, 2, 9, 9).softmax(-1) @ v

    return Lambda(run, qkv=nn.Linear(16, 48)), torch.randn(1, 6, 6, 16)


def compressed_pointwise(add):
    """The answers are PyTorch's, with the weights that coremltools says the compressed ones stand for."""
    module = Lambda(lambda x, a, b: b((a(x) + x).relu()), a=nn.Conv2d(64, 64, 1), b=nn.Conv2d(64, 48, 1, 2))
    model = convert(module, torch.randn(1, 64, 1, 3), inputs=[ct.TensorType("x", (1, 64, 1, ct.RangeDim(1, 40)))])
    for name, compress, config in [
        ("int8", optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig(mode="linear")),
        ("int4", optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig(dtype="int4", granularity="per_block")),
        ("palettised", optimize.palettize_weights, optimize.OpPalettizerConfig(mode="uniform", nbits=4)),
    ]:
        small = compress(model, optimize.OptimizationConfig(global_config=config))
        dense = optimize.get_weights_metadata(optimize.decompress_weights(small), 100).values()
        weights = {len(each.val): torch.from_numpy(each.val.astype(np.float32)) for each in dense}
        for layer in module.layers.values():
            layer.weight.data = weights[layer.out_channels]
        runs = [({"x": x}, {"y": module(x)}) for x in (torch.randn(1, 64, 1, length) for length in (1, 37))]
        add(f"1 × 1 convolutions with {name} weights", small, runs, 1e-2)


@torch.no_grad()
def write(add):
    for make in [mobile, detector, sound, shifted_windows]:
        module, x = make()
        for precision, tolerance in [(ct.precision.FLOAT16, 5e-3), (ct.precision.FLOAT32, 1e-5)]:
            model = convert(module, x, compute_precision=precision)
            add(f"{make.__name__} in {precision.value}", model, [({"x": x}, {"y": module(x)})], tolerance)
    compressed_pointwise(add)
