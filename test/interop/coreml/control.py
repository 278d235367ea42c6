"""NeuralNetworks that branch, loop, have three spatial axes or work on boxes, against PyTorch and plain Python."""

import coremltools as ct
import numpy as np
import torch.nn.functional as F
from coremltools.converters.mil import Builder as mb
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder
from ops import T, floats


def start(outputs=("y",), **shapes):
    features = [(name, datatypes.Array(*shape)) for name, shape in shapes.items()]
    return NeuralNetworkBuilder(features, [(name, None) for name in outputs], disable_rank5_shape_mapping=True)


def inside(network):
    return NeuralNetworkBuilder(nn_spec=network, disable_rank5_shape_mapping=True)


def volumes(add):
    x, w, v, bias = floats(2, 4, 5, 6, 7), floats(6, 2, 2, 3, 1), floats(6, 2, 3, 2, 2), floats(6)

    @mb.program(input_specs=[mb.TensorSpec(x.shape)])
    def program(x):
        def custom(*widths):
            return {"pad_type": "custom", "pad": np.repeat(widths, 2).tolist()}

        x = mb.conv(x=x, weight=w, bias=bias, strides=(1, 2, 1), dilations=(2, 1, 1), groups=2, **custom(1, 2, 0))
        x = mb.conv_transpose(x=x, weight=v, strides=(2, 1, 2), groups=2, **custom(1, 0, 0))
        x = mb.max_pool(x=x, kernel_sizes=(2, 3, 2), strides=(2, 1, 1), **custom(0, 1, 1))
        window = {"kernel_sizes": (3, 3, 3), **custom(1, 1, 1)}
        x = mb.avg_pool(x=x, strides=(1, 1, 2), exclude_padding_from_average=True, **window)
        return mb.avg_pool(x=x, strides=(1, 1, 1), name="y", **window)

    y = F.conv3d(T(x), T(w), T(bias), (1, 2, 1), (1, 2, 0), (2, 1, 1), groups=2)
    y = F.conv_transpose3d(y, T(v), None, (2, 1, 2), (1, 0, 0), groups=2)
    y = F.max_pool3d(y, (2, 3, 2), (2, 1, 1), (0, 1, 1))
    y = F.avg_pool3d(F.avg_pool3d(y, 3, (1, 1, 2), 1, count_include_pad=False), 3, 1, 1)
    model = ct.convert(program, convert_to="neuralnetwork", skip_model_load=True)
    add("3-D convolution and pooling", model, [({"x": x}, {"y": y})])

    x, w = floats(1, 2, 4, 5, 6), floats(3, 2, 3, 3, 3)
    builder = start(["same", "greatest", "mean"], x=x.shape)
    strides = {"stride_depth": 2, "stride_height": 2, "stride_width": 2}
    builder.add_convolution3d(
        "c", 2, 3, 3, 3, 3, w, None, False, **strides, padding_mode="same", input_name="x", output_name="same"
    )
    builder.add_global_pooling3d("g", "x", "greatest", "MAX")
    builder.add_global_pooling3d("m", "x", "mean", "AVERAGE")
    expected = {
        "same": F.conv3d(F.pad(T(x), (0, 1, 1, 1, 0, 1)), T(w), stride=2),
        "greatest": x.max((2, 3, 4), keepdims=True),
        "mean": x.mean((2, 3, 4), keepdims=True),
    }
    add("the 3-D layers' own modes", ct.models.MLModel(builder.spec), [({"x": x}, expected)])


def converted(add):
    @mb.program(input_specs=[mb.TensorSpec((3,))])
    def program(x):
        def turn(x):
            is_large = mb.greater(x=mb.reduce_max(x=x), y=20.0)
            return (mb.cond(pred=is_large, _true_fn=lambda: mb.add(x=x, y=7.0), _false_fn=lambda: mb.mul(x=x, y=2.0)),)

        grown = mb.while_loop(_cond=lambda x: mb.less(x=mb.reduce_sum(x=x), y=100.0), _body=turn, loop_vars=(x,))
        return mb.sub(x=grown, y=1.0, name="y")

    def expected(x):
        while x.sum() < 100:
            x = x + 7 if x.max() > 20 else x * 2
        return x - 1

    inputs = [np.float32(x) for x in ([1, 2, 3], [0.5, 0, 0], [50, 50, 1])]
    model = ct.convert(program, convert_to="neuralnetwork", skip_model_load=True)
    add("a converted loop with a branch", model, [({"x": x}, {"y": expected(x)}) for x in inputs])


def leaving(add):
    """A loop whose count is an input, around one that skips a turn and breaks."""

    def expected(x, n):
        y = x.copy()
        for _ in range(int(n[0])):
            i = 0
            for _ in range(6):
                i += 1
                if i > 1:
                    if i == 2:
                        continue
                    if y[0] > 30:
                        break
                y = y + i
            y = y * 1.5
        return y

    def assign(network, blob, mode, *inputs, **settings):
        name = f"{blob}_{mode}"
        network.add_elementwise(name, [blob, *inputs], name, mode, **settings)
        network.add_copy(f"{name}_back", name, blob)

    def when(network, blob):
        return inside(network.add_branch(f"if_{blob}", blob).branch.ifBranch)

    builder = start(x=(2,), n=(1,))
    builder.add_copy("first", "x", "y")
    layer = builder.add_loop("outer", input_name="n")
    outer = inside(layer.loop.bodyNetwork)
    outer.add_load_constant_nd("zero", "i", np.zeros(1), (1,))
    inner = inside(outer.add_loop("inner", max_iterations=6).loop.bodyNetwork)
    assign(inner, "i", "ADD", alpha=1)
    inner.add_greater_than("later", ["i"], "later", alpha=1)
    later = when(inner, "later")
    later.add_equal("second", ["i"], "second", alpha=2)
    when(later, "second").add_loop_continue("skip")
    later.add_slice_static("head", "y", "head", [0], [1], [1], [False], [False])
    later.add_greater_than("large", ["head"], "large", alpha=30)
    when(later, "large").add_loop_break("stop")
    inner.add_add_broadcastable("sum", ["y", "i"], "sum")
    inner.add_copy("sum_back", "sum", "y")
    assign(outer, "y", "MULTIPLY", alpha=1.5)
    runs = [{"x": np.float32([x, 1]), "n": np.float32([n])} for x, n in [(0, 3), (25, 1), (5, 0)]]
    add("break and continue", ct.models.MLModel(builder.spec), [(run, {"y": expected(**run)}) for run in runs])


def boxes(add):
    x = floats(1, 1, 2, 6, 6)
    builder = start(x=x.shape, roi=(2, 1, 4, 1, 1))
    builder.add_crop_resize(
        "crop", ["x", "roi"], "y", 2, 3, "STRICT_ALIGN_ENDPOINTS_MODE", False, "CORNERS_WIDTH_FIRST", 0.5
    )
    roi = np.float32([[2, 4, 6, 6], [0, 0, 8, 10]]).reshape(2, 1, 4, 1, 1)
    expected = np.concatenate([x[..., 2:4, 1:4], x[..., ::5, :5:2]])
    add("the cropResize layer", ct.models.MLModel(builder.spec), [({"x": x, "roi": roi}, {"y": expected})])

    places = np.float32([[[5, 5, 4, 4], [5, 6, 4, 4], [20, 20, 2, 2], [40, 40, 2, 2]]])
    scores = np.float32([[[0.6], [0.9], [0.7], [0.1]]])
    names = ["kept", "confidence", "indices", "count"]
    builder = start(names, places=places.shape, scores=scores.shape)
    builder.add_nms("nms", ["places", "scores"], names, iou_threshold=0.5, score_threshold=0.2, max_boxes=3)
    expected = {
        "kept": np.concatenate([places[:, [1, 2]], np.zeros((1, 1, 4))], 1),
        "indices": np.float32([[1, 2, -1]]),
        "count": np.float32([2]),
    }
    add("the suppression layer", ct.models.MLModel(builder.spec), [({"places": places, "scores": scores}, expected)])


def write(add):
    for part in (volumes, converted, leaving, boxes):
        part(add)
