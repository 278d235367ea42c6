"""Whole models, converted from PyTorch to both kinds of network, with the features that ops alone do not show."""

import tempfile
from pathlib import Path

import coremltools as ct
import numpy as np
import torch
import torch.nn.functional as F
from coremltools.models.neural_network.quantization_utils import quantize_weights
from coremltools.optimize import coreml as optimize
from torch import nn


class Lambda(nn.Module):
    def __init__(self, forward, **layers):
        super().__init__()
        self.run, self.layers = forward, nn.ModuleDict(layers)

    def forward(self, x):
        return self.run(x, **self.layers)


def convert(module, example, kind="mlprogram", inputs=None, outputs=None, **settings):
    traced = torch.jit.trace(module.eval(), example, check_trace=False)
    dtype = np.float32 if example.is_floating_point() else np.int32
    inputs = inputs or [ct.TensorType("x", example.shape, dtype=dtype)]
    if kind == "mlprogram":
        settings = {"minimum_deployment_target": ct.target.iOS18} | settings
    if "classifier_config" not in settings:
        settings["outputs"] = outputs or [ct.TensorType("y")]
    return ct.convert(traced, inputs=inputs, convert_to=kind, skip_model_load=True, **settings)


def image_network():
    norm = nn.BatchNorm2d(8)
    norm.running_mean.normal_()
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1), nn.PReLU(8), norm, nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.Conv2d(8, 8, 3, groups=8, padding=1),
        nn.Hardswish(), nn.Upsample(scale_factor=2, mode="bilinear"), nn.ReflectionPad2d(1), nn.InstanceNorm2d(8, affine=True),
        nn.ConvTranspose2d(8, 4, 3, 2, 1), nn.LeakyReLU(0.1), nn.PixelShuffle(2), nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1, 5),
    )  # fmt: skip


def text_network():
    def run(ids, embed, attend, norm, lstm, head):
        x = embed(ids)
        x = norm(x + attend(x, x * 2, x + 1, need_weights=False)[0])
        x = lstm(F.gelu(x))[0]
        return torch.cat([head(x).softmax(-1), x.cumsum(1)[..., :3], x.topk(2).values], -1)

    layers = {
        "attend": nn.MultiheadAttention(16, 2, batch_first=True),
        "lstm": nn.LSTM(16, 8, batch_first=True, bidirectional=True),
    }
    return Lambda(run, embed=nn.Embedding(20, 16), norm=nn.LayerNorm(16), head=nn.Linear(16, 4), **layers)


def both_kinds(add):
    for kind, tolerance in [("mlprogram", 1e-2), ("neuralnetwork", 1e-4)]:
        for name, module, x in [
            ("images", image_network(), torch.randn(2, 3, 16, 16)),
            ("text", text_network(), torch.randint(20, (2, 6)).int()),
        ]:
            add(
                f"{name}, as {kind}",
                convert(module, x, kind),
                [({"x": x.float() if kind == "neuralnetwork" else x}, {"y": module(x)})],
                tolerance,
            )

        module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Softmax(1))
        pixels, bias, labels = (
            np.random.randint(256, size=(6, 8, 3), dtype=np.uint8),
            [0.1, -0.2, 0.3],
            ["a", "b", "__proto__", "d"],
        )
        x = torch.from_numpy(pixels[..., ::-1] / 64 + bias).float().permute(2, 0, 1)[None]
        image = ct.ImageType("x", x.shape, scale=1 / 64, bias=bias, color_layout=ct.colorlayout.BGR)
        model = convert(module, x, kind, [image], classifier_config=ct.ClassifierConfig(labels))
        chances = module(x)[0].tolist()
        outputs = {
            "classLabel": labels[np.argmax(chances)],
            model.get_spec().description.predictedProbabilitiesName: dict(zip(labels, chances)),
        }
        add(f"classify a BGR image, as {kind}", model, [({"x": pixels}, outputs)], tolerance)

        inverted = Lambda(lambda x: 255 - x)
        model = convert(
            inverted, x, kind, [ct.ImageType("x", x.shape)], [ct.ImageType("y", color_layout=ct.colorlayout.BGR)]
        )
        add(f"an image as output, as {kind}", model, [({"x": pixels}, {"y": 255 - pixels[..., ::-1]})])

        module = Lambda(
            lambda x, dense: dense(x).reshape(x.shape[1], -1) + torch.arange(x.shape[1])[:, None], dense=nn.Linear(4, 3)
        )
        runs = [({"x": x}, {"y": module(x)}) for x in (torch.randn(1, n, 4) for n in (2, 5, 2))]
        for shape in [(1, ct.RangeDim(1, 9), 4), ct.EnumeratedShapes([(1, 2, 4), (1, 5, 4)])]:
            add(
                f"flexible shapes, as {kind}",
                convert(module, runs[0][0]["x"], kind, [ct.TensorType("x", shape)]),
                runs,
                tolerance,
            )


def compressed(add):
    """The answers are PyTorch's, with the weights that coremltools says the compressed ones stand for."""
    for rows in [1, 9]:
        module, x = (
            Lambda(lambda ids, embed, dense: dense(embed(ids)), embed=nn.Embedding(40, 64), dense=nn.Linear(64, 48)),
            torch.randint(40, (rows,)).int(),
        )
        model = convert(module, x)
        for name, compress, config in [
            ("int8", optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig(mode="linear")),
            (
                "int4",
                optimize.linear_quantize_weights,
                optimize.OpLinearQuantizerConfig(dtype="int4", granularity="per_block"),
            ),
            (
                "uint4",
                optimize.linear_quantize_weights,
                optimize.OpLinearQuantizerConfig(mode="linear", dtype="uint4", granularity="per_block"),
            ),
            ("palettised", optimize.palettize_weights, optimize.OpPalettizerConfig(mode="uniform", nbits=4)),
            ("pruned", optimize.prune_weights, optimize.OpMagnitudePrunerConfig(target_sparsity=0.6)),
        ]:
            small = compress(model, optimize.OptimizationConfig(global_config=config))
            dense = optimize.get_weights_metadata(optimize.decompress_weights(small), 100).values()
            weights = {len(each.val): torch.from_numpy(each.val.astype(np.float32)) for each in dense}
            add(
                f"{name} weights",
                small,
                [({"x": x}, {"y": F.linear(weights[40][x], weights[48], module.layers.dense.bias)})],
                1e-2,
            )

    module, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Flatten(), nn.Linear(32, 5)), torch.randn(1, 3, 4, 4)
    model = convert(module, x, "neuralnetwork")
    for bits, mode, tolerance in [(16, "linear", 1e-3), (8, "linear", 1e-2), (7, "linear_lut", 2e-2)]:
        small = quantize_weights(model, bits, mode)
        small = small if isinstance(small, ct.models.MLModel) else ct.models.MLModel(small)
        add(f"a NeuralNetwork of {bits} bits", small, [({"x": x}, {"y": module(x)})], tolerance)


class Memory(nn.Module):
    """Its result uses the state both from before the write and from after it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(3, 4))

    def forward(self, x):
        before = self.rows[0] * 2
        self.rows[1:] = self.rows[:2].clone()
        self.rows[0] = x
        return before + self.rows.sum(0)


def several(add):
    memory, inputs = Memory(), torch.randn(5, 4)
    states = [ct.StateType(ct.TensorType(shape=(3, 4), dtype=np.float16), "rows")]
    model = convert(Memory(), inputs[0], states=states)
    add("read_state write_state", model, [({"x": x}, {"y": memory(x)}) for x in inputs], 1e-2)

    first, second, x = nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.Tanh()), torch.randn(2, 4)
    with tempfile.TemporaryDirectory() as folder:
        functions = ct.utils.MultiFunctionDescriptor()
        for name, module in [("first", first), ("second", second)]:
            convert(module, x).save(f"{folder}/{name}.mlpackage")
            functions.add_function(f"{folder}/{name}.mlpackage", "main", name)
        functions.default_function_name = "second"
        ct.utils.save_multifunction(functions, f"{folder}/both.mlpackage")
        both = ct.models.MLModel(str(Path(folder, "both.mlpackage")), skip_model_load=True)
        add("the default function", both, [({"x": x}, {"y": second(x)})], 1e-2)
        add("a named function", both, [({"x": x}, {"y": first(x)})], 1e-2, functionName="first")

    stages = [
        convert(first, x, outputs=[ct.TensorType("middle")]),
        convert(second, x, inputs=[ct.TensorType("middle", x.shape)]),
    ]
    add("a pipeline of programs", ct.utils.make_pipeline(*stages), [({"x": x}, {"y": second(first(x))})], 1e-2)


def sequence_network():
    def run(x, attend, norm, lstm):
        heads = x.reshape(2, 6, 2, 8).transpose(1, 2)
        x = x + F.scaled_dot_product_attention(heads, heads * 2, heads + 1, is_causal=True).transpose(1, 2).flatten(2)
        x = lstm(F.gelu(norm(x + attend(x, x * 2, x + 1, need_weights=False)[0])))[0]
        return torch.cat([x.softmax(-1), x.cumsum(1)[..., :3], x.topk(2).values], -1)

    attend = nn.MultiheadAttention(16, 2, batch_first=True)
    return Lambda(run, attend=attend, norm=nn.LayerNorm(16), lstm=nn.LSTM(16, 8, batch_first=True, bidirectional=True))


def gradients(add):
    """The output "gradient" is that of sum(sin(y)) by x, through the source model."""
    for name, module, x in [
        # Its last layers would average the instance norm's gradient to nothing.
        ("images", image_network()[:-3], torch.randn(2, 3, 16, 16)),
        ("sequences", sequence_network(), torch.randn(2, 6, 16)),
    ]:
        for kind, settings in [("mlprogram", {"compute_precision": ct.precision.FLOAT32}), ("neuralnetwork", {})]:
            with torch.no_grad():
                model = convert(module, x, kind, **settings)
            (gradient,) = torch.autograd.grad(module(x.requires_grad_()).sin().sum(), x)
            x = x.detach()
            runs = [({"x": x}, {"gradient": gradient})]
            add(f"the gradient of {name}, as {kind}", model, runs, runtime="metalbook")


def write(add):
    with torch.no_grad():
        for group in [both_kinds, compressed, several]:
            group(add)
    gradients(add)
