"""The NeuralNetwork layers of models from Keras and Caffe, which see five axes, against PyTorch and NumPy."""

import functools

import coremltools as ct
import numpy as np
import torch
import torch.nn.functional as F
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder
from ops import T, floats


def write(add):
    def layer(kind, x, expected, declared=None, **settings):
        inputs = x if isinstance(x, list) else [x]
        names = [f"in{i}" for i in range(len(inputs))]
        features = [(name, datatypes.Array(*(declared or each.shape))) for name, each in zip(names, inputs)]
        builder = NeuralNetworkBuilder(features, [("y", None)])
        method = getattr(builder, f"add_{kind}")
        takes = method.__code__.co_varnames[: method.__code__.co_argcount]
        wiring = {
            "input_name": "in0",
            "input_names": names,
            "output_name": "y",
            "output_names": ["y", "h", "c", "h2", "c2"][: settings.pop("outputs", 1)],
        }
        method(name="layer", **{key: value for key, value in wiring.items() if key in takes}, **settings)
        add(f"the {kind} layer", ct.models.MLModel(builder.spec), [(dict(zip(names, inputs)), {"y": expected})])

    a, other = floats(4, 6, 6, least=0.1), floats(4, 6, 6)
    x = T(a)
    w, bias = floats(6, 2, 3, 3), floats(6)
    window = {"height": 3, "width": 3, "stride_height": 2, "stride_width": 2}
    settings = {"output_channels": 6, "groups": 2, "b": bias, "has_bias": True, **window}
    expected = F.conv2d(F.pad(x, (1, 0, 1, 0)), T(w), T(bias), 2, groups=2)
    layer(
        "convolution",
        a,
        expected,
        kernel_channels=2,
        border_mode="same",
        same_padding_asymmetry_mode="TOP_LEFT_HEAVY",
        W=w.transpose(2, 3, 1, 0),
        **settings,
    )
    w = floats(4, 3, 3, 3)
    layer(
        "convolution",
        a,
        F.conv_transpose2d(x, T(w), T(bias), 2, groups=2),
        kernel_channels=4,
        border_mode="valid",
        is_deconv=True,
        W=w.transpose(2, 3, 0, 1),
        **settings,
    )
    layer(
        "pooling",
        a,
        F.max_pool2d(x, 3, 2, ceil_mode=True),
        layer_type="MAX",
        padding_type="INCLUDE_LAST_PIXEL",
        **window,
    )
    layer("pooling", a, x.mean((1, 2), True), layer_type="AVERAGE", padding_type="VALID", is_global=True, **window)
    w = floats(6, 144)
    layer(
        "inner_product",
        a,
        (w @ a.ravel() + bias)[:, None, None],
        W=w,
        b=bias,
        input_channels=144,
        output_channels=6,
        has_bias=True,
    )
    layer("lrn", a, F.local_response_norm(x[None], 3, 0.2, 0.7, 2)[0], alpha=0.2, beta=0.7, local_size=3, k=2)
    layer("mvn", a, F.instance_norm(x[None])[0], across_channels=False, epsilon=1e-5)
    layer("l2_normalize", a, x / x.norm())
    layer("softmax", a, x.softmax(0))
    layer("padding", a, F.pad(x, (1, 2, 3, 0), mode="replicate"), left=1, right=2, top=3, padding_type="replication")
    layer("crop", a, a[:, 1:, 2:-1], left=2, right=1, top=1, bottom=0, offset=[0, 0])
    layer("upsample", a, F.interpolate(x[None], scale_factor=(2, 3))[0], scaling_factor_h=2, scaling_factor_w=3)
    layer(
        "resize_bilinear",
        a,
        F.interpolate(x[None], (4, 9), mode="bilinear", align_corners=True)[0],
        target_height=4,
        target_width=9,
    )
    scale, shift = floats(4), floats(1, 6, 6)
    layer(
        "scale",
        a,
        a * scale[:, None, None] + shift,
        W=scale,
        b=shift,
        has_bias=True,
        shape_scale=[4],
        shape_bias=[1, 6, 6],
    )
    layer("bias", a, a + scale[:, None, None], b=scale, shape_bias=[4])
    layer("unary", a, (2 * a + 0.5) ** 1.5, mode="power", alpha=1.5, shift=0.5, scale=2)
    for mode, expected in [
        ("ADD", a + other),
        ("MAX", np.maximum(a, other)),
        ("AVE", (a + other) / 2),
        ("CONCAT", np.concatenate([a, other])),
    ]:
        layer("elementwise", [a, other], expected, mode=mode)
    u, v = floats(5), floats(5)
    layer("elementwise", [u, v], F.cosine_similarity(T(u), T(v), 0).reshape(1, 1, 1), mode="COS")
    layer("reduce", a, np.log(a).sum((1, 2), keepdims=True), axis="HW", mode="logsum")
    layer("reduce", a, a.argmax(0)[None], axis="C", mode="argmax")
    layer("flatten", a, a.transpose(1, 2, 0).reshape(-1, 1, 1), mode=1)
    layer("reshape", a, a.transpose(1, 2, 0).reshape(9, 2, 8).transpose(2, 0, 1), target_shape=(1, 8, 9, 2), mode=1)
    layer("permute", a, a.transpose(2, 0, 1), dim=(0, 3, 1, 2))
    layer("slice", a, a[:, 1:-1:2], axis="height", start_index=1, end_index=-1, stride=2)
    layer("reorganize_data", a, F.pixel_shuffle(x, 2), mode="PIXEL_SHUFFLE", block_size=2)

    ids, table = np.float32([[[2]], [[0]], [[4]]]), floats(6, 5)
    layer(
        "embedding",
        ids,
        (table.T[[2, 0, 4]] + bias).reshape(3, 1, 6, 1, 1),
        (1,),
        W=table,
        b=bias,
        input_dim=5,
        output_channels=6,
        has_bias=True,
    )
    sequence = floats(5, 2, 3)
    sizes = {"declared": (3,), "hidden_size": 4, "input_size": 3, "output_all": True}

    def weights(cell, order, suffix=""):
        ih, hh, one, two = (
            getattr(cell, f"{name}_l0{suffix}").detach() for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        return [[tensor.chunk(len(order))[index].numpy() for index in order] for tensor in (hh, ih, one + two)]

    def answer(cell):
        return cell(T(sequence))[0][..., None, None]

    cell = torch.nn.RNN(3, 4)
    (w_h,), (w_x,), (b,) = weights(cell, [0])
    layer("simple_rnn", sequence, answer(cell), W_h=w_h, W_x=w_x, b=b, activation="TANH", outputs=2, **sizes)
    cell, order = torch.nn.LSTM(3, 4), [0, 1, 3, 2]
    layer("unilstm", sequence, answer(cell), outputs=3, **dict(zip(["W_h", "W_x", "b"], weights(cell, order))), **sizes)
    cell = torch.nn.LSTM(3, 4, bidirectional=True)
    both = dict(
        zip(
            ["W_h", "W_x", "b", "W_h_back", "W_x_back", "b_back"],
            weights(cell, order) + weights(cell, order, "_reverse"),
        )
    )
    layer("bidirlstm", sequence, answer(cell), outputs=5, **both, **sizes)

    # Core ML's GRU resets its memory before the product, unlike PyTorch's.
    w_h, w_x, b, h, steps = floats(3, 4, 4), floats(3, 4, 3), floats(3, 4), np.zeros((2, 4)), []
    for step in sequence:
        update, reset = (1 / (1 + np.exp(-(step @ w_x[i].T + h @ w_h[i].T + b[i]))) for i in range(2))
        h = (1 - update) * np.tanh(step @ w_x[2].T + (reset * h) @ w_h[2].T + b[2]) + update * h
        steps.append(h)
    layer(
        "gru",
        sequence,
        np.stack(steps)[..., None, None],
        W_h=list(w_h),
        W_x=list(w_x),
        b=list(b),
        inner_activation="SIGMOID",
        outputs=2,
        **sizes,
    )

    recurrent_defaults(layer)
    # Apple's validator refuses some of the builder's defaults.
    any_rank(functools.partial(add, runtime="metalbook"))


ACTIVATIONS = {
    "SIGMOID_HARD": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "LINEAR": lambda x: x,
    "RELU": lambda x: np.maximum(x, 0),
    "SCALED_TANH": np.tanh,
}


def recurrent_defaults(layer):
    """The builder leaves each activation's numbers empty. The last step is large enough for its sums to be clipped."""
    sequence = floats(3, 2, 3) * np.float32([1, 1, 100])[:, None, None]
    w_h, w_x, b = floats(4, 4, 4), floats(4, 4, 3), floats(4, 4)
    sizes = {"declared": (3,), "hidden_size": 4, "input_size": 3}

    for name, f in ACTIVATIONS.items():

        def gate(i, x, h, activate=f):
            return activate(np.clip(x @ w_x[i].T + h @ w_h[i].T + b[i], -50, 50))

        def check(kind, h, gates, **settings):
            weights = {
                key: list(each[:gates]) if gates > 1 else each[0]
                for key, each in [("W_h", w_h), ("W_x", w_x), ("b", b)]
            }
            layer(kind, sequence, h[None, ..., None, None], outputs=2, **weights, **settings, **sizes)

        simple = gru = lstm = cell = np.zeros((2, 4))
        for x in sequence:
            simple = gate(0, x, simple)
            update, reset = (gate(i, x, gru, ACTIVATIONS["SIGMOID_HARD"]) for i in range(2))
            gru = (1 - update) * gate(2, x, reset * gru) + update * gru
            admit, keep, show = (gate(i, x, lstm, ACTIVATIONS["SIGMOID_HARD"]) for i in range(3))
            cell = keep * cell + admit * gate(3, x, lstm)
            lstm = show * f(cell)
        check("simple_rnn", simple, 1, activation=name)
        check("gru", gru, 3, activation=name)
        activations = {
            "inner_activation": "SIGMOID_HARD",
            "cell_state_update_activation": name,
            "output_activation": name,
        }
        check("unilstm", lstm, 4, forget_bias=True, **activations)


def any_rank(add):
    """Layers with the builder's own defaults, against NumPy."""

    def layer(kind, inputs, expected, **settings):
        names = [f"in{i}" for i in range(len(inputs))]
        features = [(name, datatypes.Array(*each.shape)) for name, each in zip(names, inputs)]
        builder = NeuralNetworkBuilder(features, [("y", None)], disable_rank5_shape_mapping=True)
        method = getattr(builder, f"add_{kind}")
        takes = method.__code__.co_varnames[: method.__code__.co_argcount]
        wiring = {"input_names": names} if "input_names" in takes else {"input_name": "in0"}
        method(name="layer", output_name="y", **wiring, **settings)
        add(
            f"the {kind} layer's defaults",
            ct.models.MLModel(builder.spec),
            [(dict(zip(names, inputs)), {"y": expected})],
        )

    x, positive, vector = floats(2, 1, 4), floats(2, 1, 4, least=0.1), floats(4)
    layer("squeeze", [x], x[:, 0])
    layer("reduce_sum", [x], x.sum(keepdims=True))
    layer("unary", [positive], np.log(positive + 0.5), mode="log", epsilon=0.5)
    layer("unary", [positive], 1 / (positive + 1e-4), mode="inverse")
    layer("batched_mat_mul", [x, vector], (x @ vector)[..., None])
    layer("batched_mat_mul", [vector, x.transpose(0, 2, 1)], (x @ vector)[:, None])
    layer("tile", [x], np.tile(x, 2), reps=[2])
    layer("clip", [x], x.clip(0, 1))
    layer("sliding_windows", [vector], np.lib.stride_tricks.sliding_window_view(vector, 2), axis=0, window_size=2)
    layer("reverse_sequence", [x[:, 0], np.float32([4, 4])], x[:, 0, ::-1])
    layer("slice_dynamic", [x, np.float32([0, 0, 0])], x[:1, :1, :1])
    layer("one_hot", [np.float32([2, 0, -1])], np.eye(4)[[2, 0, 3], :3], one_hot_vector_size=3)
    layer("flatten_to_2d", [x], x.reshape(2, 4))
    layer("matrix_band_part", [x], x)
    layer("cumsum", [x], x.cumsum(-1))
    layer("argsort", [x], x.argsort(0))
    layer("clamped_relu", [x * 10], (x * 10).clip(0, 6))
    layer("range_dynamic", [np.float32([3])], np.arange(3.0))
    for name, expected in [("LEAKYRELU", np.maximum(x, 0.3 * x)), ("LINEAR", x), ("THRESHOLDEDRELU", x * (x >= 1))]:
        layer("activation", [x], expected, non_linearity=name)
    masks = {"begin_masks": [True, True, True], "end_masks": [True] * 3, "squeeze_masks": [True, False, False]}
    layer("slice_static", [x], x[1], begin_ids=[1, 0, 0], end_ids=[0] * 3, strides=[1] * 3, **masks)
