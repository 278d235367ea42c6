"""Each op of ML programs. Its answer is coremltools' own value inference, unless PyTorch or NumPy is named."""

import coremltools as ct
import numpy as np
import torch
import torch.nn.functional as F
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Function, types

T = torch.from_numpy
IOS15, IOS16, IOS17, IOS18 = ct.target.iOS15, ct.target.iOS16, ct.target.iOS17, ct.target.iOS18


class Fed:
    """An argument that is an input of the model, not a constant in it."""

    def __init__(self, array):
        self.array = array


def floats(*shape, least=-2, most=2):
    return np.random.uniform(least, most, shape).astype(np.float32)


def ints(*shape, least=0, most=3):
    return np.random.randint(least, most, shape).astype(np.int32)


def convert(body, arrays, opset=IOS18):
    """A model of one function of the arrays."""
    specs = {f"in{i}": mb.TensorSpec(x.shape, types.numpy_type_to_builtin_type(x.dtype)) for i, x in enumerate(arrays)}
    with Function(specs, opset_version=opset) as function:
        results = body(*function.inputs.values())
        results = list(results) if isinstance(results, (list, tuple)) else [results]
        # A mask of single bits can only go on to another compression op.
        results = [x for x in results if x.dtype != types.uint1]
        function.set_outputs([mb.cast(x=x, dtype="fp32", name=f"out{i}") for i, x in enumerate(results)])
    program = ct.converters.mil.Program()
    program.add_function("main", function)
    settings = {"compute_precision": ct.precision.FLOAT32, "pass_pipeline": ct.PassPipeline.EMPTY}
    return ct.convert(program, minimum_deployment_target=opset, skip_model_load=True, **settings)


class Cases:
    def __init__(self, add):
        self.add = add

    def program(self, name, body, arrays, expected, opset=IOS18, tolerance=1e-4):
        expected = expected if isinstance(expected, (list, tuple)) else [expected]
        inputs = {f"in{i}": x for i, x in enumerate(arrays)}
        outputs = {f"out{i}": x if torch.is_tensor(x) else np.asarray(x) for i, x in enumerate(expected)}
        self.add(name, convert(body, arrays, opset), [(inputs, outputs)], tolerance)

    def op(self, name, expected=None, opset=IOS18, tolerance=1e-4, **arguments):
        def build(replace):
            def bind(x):
                if isinstance(x, tuple):
                    return tuple(bind(part) for part in x)
                if not isinstance(x, Fed):
                    return x
                given = replace(x)
                return mb.greater(x=given, y=0) if name.startswith("logical") or x is arguments.get("cond") else given

            return getattr(mb, name)(**{key: bind(x) for key, x in arguments.items()})

        fed = [x for given in arguments.values() for x in (given if isinstance(given, tuple) else [given])]
        fed = [x for x in fed if isinstance(x, Fed)] or [Fed(floats(1))]
        if expected is None:
            with Function({}, opset_version=opset):
                results = build(lambda x: x.array.copy())
                results = results if isinstance(results, (list, tuple)) else [results]
                is_deferred = name.startswith("constexpr") or name == "dequantize"
                expected = [x.op.materialized_val_inference() if is_deferred else x.val for x in results]
            assert all(x is not None for x in expected), f"coremltools cannot infer {name}"
        self.program(
            name,
            lambda *given: build(lambda x: given[fed.index(x)]),
            [x.array for x in fed],
            expected,
            opset,
            tolerance,
        )


def elementwise(op):
    x, positive, unit = (Fed(floats(2, 3, 4, least=a, most=b)) for a, b in [(-3, 7), (0.1, 3), (-0.9, 0.9)])
    for name in [
        "abs",
        "atan",
        "ceil",
        "cos",
        "cosh",
        "erf",
        "exp",
        "exp2",
        "floor",
        "relu",
        "relu6",
        "round",
        "sigmoid",
        "sign",
        "sin",
        "sinh",
    ]:
        op(name, x=x)
    for name in ["softplus", "softsign", "square", "tanh", "identity", "shape"]:
        op(name, x=x)
    for name in ["acos", "asin", "atanh", "tan"]:
        op(name, x=unit)
    for name in ["inverse", "log", "rsqrt"]:
        op(name, x=positive, epsilon=0.25)
    op("sqrt", x=positive)
    op("silu", F.silu(T(x.array)), x=x)
    for name in ["clip", "clamped_relu", "linear_activation", "scaled_tanh", "sigmoid_hard"]:
        op(name, x=x, alpha=0.3, beta=0.7)
    for name in ["elu", "leaky_relu", "threshold", "thresholded_relu"]:
        op(name, x=x, alpha=0.4)
    for mode in ["EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"]:
        op("gelu", x=x, mode=mode)
    op("prelu", x=Fed(floats(2, 3, 4, 2)), alpha=floats(3))
    op("softplus_parametric", x=Fed(floats(2, 3, 4, 2)), alpha=floats(3), beta=floats(3))
    op("cast", x=x, dtype="int32")
    op("cast", x=x, dtype="fp16")
    for name in ["add", "sub", "mul", "real_div", "floor_div", "mod", "maximum", "minimum"]:
        op(name, x=x, y=Fed(floats(3, 1, least=0.5)))
    whole = [Fed(ints(3, 4, least=-1, most=2)) for _ in range(2)]
    for name in [
        "equal",
        "not_equal",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
        "logical_and",
        "logical_or",
        "logical_xor",
    ]:
        op(name, x=whole[0], y=whole[1])
    keep = np.float16([0, 1, 0])
    op("mul", np.where(keep, -np.inf, 0), x=Fed(keep), y=np.float16(-np.inf))
    op("logical_not", x=whole[0])
    op("select", cond=whole[0], a=x, b=floats(4))
    op("pow", x=positive, y=unit)
    for exponent in [2.0, 3.0, 4.0]:
        op("pow", x=x, y=exponent)
    # Constants are computed on the host.
    for name in ["add", "sub", "mul", "floor_div", "mod", "maximum", "less"]:
        op(name, x=np.array([-7, 7, 6], np.int32), y=np.array([2, -2, 3], np.int32))


def shapes(op):
    a = floats(2, 8, 4, 6)
    x = Fed(a)
    op("reshape", a.reshape(2, -1, 6), x=x, shape=[2, -1, 0])
    op(
        "reshape_like",
        a.reshape(16, 4, 6),
        x=x,
        ref_tensors=(floats(3, 16), a),
        begins=(1, 2),
        ends=(2, 0),
        end_masks=(False, True),
    )
    op("expand_dims", x=x, axes=[-2])
    op("squeeze", x=Fed(floats(1, 3, 1, 2)), axes=[-2])
    op("flatten2d", x=x, axis=-1)
    op("transpose", x=x, perm=[2, 0, -1, 1])
    op("reverse", x=x, axes=[1, 3])
    op("tile", x=x, reps=[2, 1, 1, 3])
    op("concat", values=(x, floats(2, 3, 4, 6)), axis=1)
    op("concat", np.stack([a, -a], 3).reshape(2, 8, 8, 6), values=(x, -a), axis=-2, interleave=True)
    op("stack", values=(x, floats(2, 8, 4, 6)), axis=-1)
    op("split", x=x, num_splits=2, axis=1)
    op("split", x=x, split_sizes=[1, 3, 2], axis=-1)
    for mode in ["constant", "reflect", "replicate"]:
        op("pad", x=x, pad=[1, 2, 3, 0], mode=mode, constant_val=1.5)
    op("crop", a[..., 1:3, 2:], x=x, crop_height=[1, 1], crop_width=[2, 0])
    op("pixel_shuffle", F.pixel_shuffle(T(a), 2), x=x, upscale_factor=2)
    op("pixel_unshuffle", F.pixel_unshuffle(T(a), 2), x=x, downscale_factor=np.uint32(2))
    phases = [a[..., i::2, j::2] for i in range(2) for j in range(2)]
    op("space_to_depth", np.concatenate(phases, 1), x=x, block_size=2)
    op("depth_to_space", a, x=Fed(np.concatenate(phases, 1)), block_size=2)
    padded = np.pad(a, [(0, 0), (0, 0), (1, 1), (0, 3)])
    batched = np.concatenate([padded[..., i::2, j::3] for i in range(2) for j in range(3)])
    op("space_to_batch", batched, x=x, block_shape=[2, 3], paddings=[[1, 1], [0, 3]])
    op("batch_to_space", a, x=Fed(batched), block_shape=[2, 3], crops=[[1, 1], [0, 3]])
    op("sliding_windows", T(a).unfold(1, 3, 2).movedim(-1, 2), x=x, axis=1, size=3, stride=2)
    op("band_part", np.triu(np.tril(a, 2), -1), x=x, lower=1, upper=2)
    op("fill", np.full((2, 3), 1.5), shape=Fed(np.array([2, 3], np.int32)), value=1.5)
    op("fill_like", ref_tensor=x, value=7)
    op("range_1d", start=2, end=11, step=3)
    op("range_1d", np.arange(1, 5000), start=1, end=5000, step=1)
    labels = ints(2, 3, most=4)
    op(
        "one_hot",
        F.one_hot(T(labels).long(), 4).movedim(-1, 1) * 3 - 1,
        indices=Fed(labels),
        one_hot_vector_size=4,
        axis=1,
        on_value=2.0,
        off_value=-1.0,
    )
    bounds = {
        "begin": [1, 6, 0, -4],
        "end": [2, 1, 0, 99],
        "stride": [1, -2, 1, 1],
        "end_mask": [False, False, True, False],
    }
    op("slice_by_index", x=x, squeeze_mask=[True, False, False, False], **bounds)
    op("slice_by_size", x=x, begin=[0, -3, 1, 2], size=[1, 2, -1, 3])
    update, updated = floats(1, 3, 4, 4), a.copy()
    updated[1:2, 6:1:-2, :, -4:] = update
    op("slice_update", updated, x=x, update=Fed(update), **bounds)


def indexing(op):
    a = floats(3, 4, 5)
    x, picks = Fed(a), ints(3, 2)
    op("gather", x=x, indices=Fed(picks), axis=1)
    op("gather", np.stack([a[i][:, picks[i]] for i in range(3)]), x=x, indices=Fed(picks), axis=2, batch_dims=1)
    along = ints(3, 6, 5)
    op("gather_along_axis", x=x, indices=Fed(along), axis=1)
    op("gather_nd", a[picks[:, 0], picks[:, 1]], x=x, indices=Fed(picks))
    op("gather_nd", a[range(3), picks[:, 0], picks[:, 1]], x=x, indices=Fed(picks), batch_dims=1)
    ufuncs = {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": np.divide,
        "max": np.maximum,
        "min": np.minimum,
    }
    rows, updates = np.array([2, 0, 2], np.int32), floats(3, 3, 5, least=0.5)
    for mode, ufunc in ufuncs.items():
        expected = a.copy()
        ufunc.at(expected, (slice(None), rows), updates)
        op("scatter", expected, data=x, indices=Fed(rows), updates=Fed(updates), axis=1, mode=mode)
    many = floats(3, 6, 5)
    op(
        "scatter_along_axis",
        T(a).scatter_add(1, T(along).long(), T(many)),
        data=x,
        indices=Fed(along),
        updates=Fed(many),
        axis=1,
        mode="add",
    )
    places, updates, expected = np.array([[0, 1], [2, 3]], np.int32), floats(2, 5), a.copy()
    expected[[0, 2], [1, 3]] = updates
    op("scatter_nd", expected, data=x, indices=Fed(places), updates=Fed(updates), mode="update")
    lengths = np.array([4, 0, 2], np.int32)
    flipped = np.stack([np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(a, lengths)])
    op("reverse_sequence", flipped, x=x, lengths=Fed(lengths), seq_axis=1, batch_axis=0)
    op("non_zero", x=Fed(ints(3, 4, most=2)))


def reductions(op):
    a = floats(2, 3, 4, 5, least=0.2)
    x = Fed(a)
    for name in ["sum", "mean", "prod", "max", "min", "l1_norm", "l2_norm", "sum_square", "log_sum", "log_sum_exp"]:
        op(f"reduce_{name}", x=x, axes=[1, -1], keep_dims=name < "m")
    op("reduce_argmax", x=x, axis=1, output_dtype="uint16")
    op("reduce_argmin", x=x, axis=-1, keep_dims=True)
    op("softmax", x=x, axis=1)
    op("cumsum", x=x, axis=2)
    op("cumsum", T(a).flip(1).cumsum(1).flip(1) - T(a), x=x, axis=1, reverse=True, exclusive=True)
    op("argsort", x=x, axis=2)
    for ascending in [False, True]:
        op("topk", x=x, k=2, axis=2, ascending=ascending)
    op("layer_norm", x=x, axes=[2, 3], gamma=floats(4, 5), beta=floats(4, 5))
    op("layer_norm", x=x, axes=[1], gamma=floats(3), beta=floats(3))
    mean, variance, gamma, beta = (floats(3, least=0.5) for _ in range(4))
    op(
        "batch_norm",
        F.batch_norm(T(a), T(mean), T(variance), T(gamma), T(beta)),
        x=x,
        mean=mean,
        variance=variance,
        gamma=gamma,
        beta=beta,
    )
    op("instance_norm", F.instance_norm(T(a), weight=T(gamma), bias=T(beta)), x=x, gamma=gamma, beta=beta)
    op("l2_norm", x=x)
    op("local_response_norm", F.local_response_norm(T(a), 2, 0.3, 0.6, 1.5), x=x, size=2, alpha=0.3, beta=0.6, k=1.5)


def products(op):
    op("linear", x=Fed(floats(2, 9, 8)), weight=floats(5, 8), bias=floats(5))
    op("linear", x=Fed(floats(2, 40)), weight=floats(7, 40), bias=floats(7))
    op("matmul", x=Fed(floats(2, 1, 4, 3)), y=Fed(floats(3, 5, 4)), transpose_x=True, transpose_y=True)
    op("einsum", values=(Fed(floats(2, 3, 4, 5)), Fed(floats(2, 5, 4, 6))), equation="nchw,nwhu->nchu")
    for queries in [1, 7]:
        q, k, v, mask = floats(2, 3, queries, 8), floats(2, 3, 6, 8), floats(2, 3, 6, 4), floats(1, 1, queries, 6)
        expected = F.scaled_dot_product_attention(T(q), T(k), T(v), T(mask))
        op("scaled_dot_product_attention", expected, query=Fed(q), key=Fed(k), value=Fed(v), attn_mask=Fed(mask))


def windows(op):
    a, w, bias = floats(2, 4, 8, 9), floats(6, 2, 3, 2), floats(6)
    x = Fed(a)
    expected = F.conv2d(F.pad(T(a), (3, 0, 1, 2)), T(w), T(bias), (2, 1), 0, (1, 2), 2)
    op(
        "conv",
        expected,
        x=x,
        weight=w,
        bias=bias,
        pad_type="custom",
        pad=[1, 2, 3, 0],
        strides=[2, 1],
        dilations=[1, 2],
        groups=2,
    )
    for pad_type, pads in [("same", (0, 1, 0, 1)), ("same_lower", (1, 0, 1, 0))]:
        op(
            "conv",
            F.conv2d(F.pad(T(a), pads), T(w), stride=2, groups=2),
            x=x,
            weight=w,
            pad_type=pad_type,
            strides=[2, 2],
            groups=2,
        )
    volume, cube = floats(1, 2, 4, 5, 5), floats(3, 2, 2, 2, 2)
    op("conv", F.conv3d(T(volume), T(cube)), x=Fed(volume), weight=cube)
    levels, scales = ints(6, 4, 3, 2, most=255).astype(np.uint8), floats(6) / 100
    expected = F.conv2d(T(a), T(levels * scales[:, None, None, None] + bias[:, None, None, None]))
    op(
        "conv_quantized",
        expected,
        IOS15,
        x=x,
        weight=levels,
        quantization_type="linear",
        quant_scale=scales,
        quant_bias=bias,
    )
    w = floats(4, 3, 3, 3)
    expected = F.conv_transpose2d(T(a), T(w), T(bias), 2, 1, (1, 0), 2)
    op(
        "conv_transpose",
        expected,
        x=x,
        weight=w,
        bias=bias,
        strides=[2, 2],
        pad_type="custom",
        pad=[1, 1, 1, 1],
        groups=2,
        output_shape=list(expected.shape),
    )
    op(
        "conv_transpose",
        F.conv_transpose2d(T(a), T(w), stride=2)[..., :16, :18],
        x=x,
        weight=w,
        strides=[2, 2],
        pad_type="same",
    )
    pool = {
        "x": x,
        "kernel_sizes": [3, 3],
        "strides": [2, 2],
        "pad_type": "custom",
        "pad": [1, 1, 1, 1],
        "ceil_mode": True,
    }
    op("max_pool", F.max_pool2d(T(a), 3, 2, 1, ceil_mode=True), **pool)
    for excludes in [False, True]:
        op("avg_pool", F.avg_pool2d(T(a), 3, 2, 1, True, not excludes), exclude_padding_from_average=excludes, **pool)
    op("l2_pool", F.lp_pool2d(T(a), 2, 2, 1), x=x, kernel_sizes=[2, 2], pad_type="valid")


def resizing(op):
    a = floats(2, 3, 4, 6)
    x, image = Fed(a), T(a)
    op("upsample_nearest_neighbor", F.interpolate(image, (8, 9)), x=x, scale_factor_height=2.0, scale_factor_width=1.5)
    op(
        "resize_nearest_neighbor",
        F.interpolate(image, (7, 5), mode="nearest-exact"),
        x=x,
        target_size_height=7,
        target_size_width=5,
    )
    for aligns, mode in [(True, "STRICT_ALIGN_CORNERS"), (False, "UNALIGN_CORNERS")]:
        expected = F.interpolate(image, (12, 3), mode="bilinear", align_corners=aligns)
        op("upsample_bilinear", expected, x=x, scale_factor_height=3.0, scale_factor_width=0.5, align_corners=aligns)
        op("resize_bilinear", expected, x=x, target_size_height=12, target_size_width=3, sampling_mode=mode)
        op("resize", expected, x=x, shape=[0, 12, 3], resized_dims=np.uint32(2), sampling_mode=mode)
    # The grids that coremltools' reference lists, for two pixels.
    ramp = Fed(np.array([[[0, 1]]], np.float32))
    op("resize_bilinear", [[[[0, 0.4, 0.8, 1, 1]]]], x=ramp, target_size_width=5, sampling_mode="DEFAULT")
    op("resize_bilinear", [[[[0.1, 0.3, 0.5, 0.7, 0.9]]]], x=ramp, target_size_width=5, sampling_mode="OFFSET_CORNERS")
    grid = floats(2, 5, 3, 2, least=-1.6, most=1.6)
    settings = {"padding_value": 0.0, "coordinates_mode": "normalized_minus_one_to_one"}
    for ours, theirs, aligns, mode in [
        ("constant", "zeros", False, "bilinear"),
        ("border", "border", True, "nearest"),
        ("reflection", "reflection", True, "bilinear"),
        ("symmetric", "reflection", False, "bilinear"),
    ]:
        expected = F.grid_sample(image, T(grid), mode, theirs, aligns)
        op(
            "resample",
            expected,
            x=x,
            coordinates=Fed(grid),
            sampling_mode=mode,
            padding_mode=ours,
            align_corners=aligns,
            **settings,
        )
    matrix = floats(2, 6, least=-1, most=1)
    expected = F.grid_sample(image, F.affine_grid(T(matrix).reshape(2, 2, 3), (2, 3, 5, 4), True), align_corners=True)
    op(
        "affine",
        expected,
        x=x,
        transform_matrix=Fed(matrix),
        output_height=5,
        output_width=4,
        sampling_mode="bilinear",
        padding_mode="constant",
        align_corners=True,
        **settings,
    )
    boxes = np.array([[0, 1, 2, 4], [1, 0, 3, 5]], np.float32)
    crops = [
        F.interpolate(part, (4, 3), mode="bilinear", align_corners=True)
        for part in (image[..., :3, 1:5], image[..., 1:, :])
    ]
    settings = {"x": x, "target_height": 4, "target_width": 3, "sampling_mode": "ALIGN_CORNERS"}
    op("crop_resize", torch.stack([crops[0][1], crops[1][0]]), boxes=Fed(boxes), box_indices=[1, 0], **settings)
    op("crop_resize", torch.stack(crops), IOS16, roi=Fed(boxes.reshape(2, 1, 4, 1, 1)), **settings)


def recurrent(op):
    def gates(tensor, order):
        return np.concatenate([tensor.detach().chunk(len(order))[index].numpy() for index in order])

    def weights(layer, order, suffix="", ours=""):
        ih, hh, bias_ih, bias_hh = (
            gates(getattr(layer, f"{name}_l0{suffix}"), order)
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        return {f"weight_ih{ours}": ih, f"weight_hh{ours}": hh, f"bias{ours}": bias_ih + bias_hh}

    a, h, c = floats(5, 2, 3), floats(2, 2, 4), floats(2, 2, 4)
    layer = torch.nn.RNN(3, 4)
    y, last = layer(T(a).flip(0), T(h[:1]))
    op("rnn", [y[-1:], last[0]], x=Fed(a), initial_h=Fed(h[0]), direction="reverse", **weights(layer, [0]))
    layer, order = torch.nn.GRU(3, 4), [0, 2, 1]
    y, last = layer(T(a), T(h[:1]))
    biases = {"bias": gates(layer.bias_hh_l0, order), "input_bias": gates(layer.bias_ih_l0, order)}
    op(
        "gru",
        [y, last[0]],
        x=Fed(a),
        initial_h=Fed(h[0]),
        output_sequence=True,
        reset_after=True,
        **weights(layer, order) | biases,
    )
    layer, order = torch.nn.LSTM(3, 4), [0, 1, 3, 2]
    y, memory = layer(T(a).flip(0), (T(h[:1]), T(c[:1])))
    given = {"x": Fed(a), "initial_h": Fed(h[0]), "initial_c": Fed(c[0]), "direction": "reverse"} | weights(layer, order)
    for keeps_all in [False, True]:
        op("lstm", [y if keeps_all else y[-1:], memory[0][0], memory[1][0]], output_sequence=keeps_all, **given)
    layer, order = torch.nn.LSTM(3, 4, bidirectional=True), [0, 1, 3, 2]
    y, memory = layer(T(a), (T(h), T(c)))
    both = weights(layer, order) | weights(layer, order, "_reverse", "_back")
    expected = [y, *(torch.cat(list(part), 1) for part in memory)]
    op(
        "lstm",
        expected,
        x=Fed(a),
        initial_h=Fed(np.hstack(h)),
        initial_c=Fed(np.hstack(c)),
        direction="bidirectional",
        output_sequence=True,
        **both,
    )


def compression(op):
    def narrow(array, name):
        return array.astype(types.nptype_from_builtin(types.string_to_builtin(name)))

    scale, zero = floats(3, least=0.01, most=0.05), ints(3, least=-5, most=5).astype(np.int8)
    levels = ints(4, 3, 8, least=-128, most=127).astype(np.int8)
    op(
        "quantize",
        input=Fed(floats(4, 3, 8, least=-6, most=6)),
        scale=scale,
        zero_point=zero,
        axis=1,
        output_dtype="int8",
    )
    op("dequantize", input=levels, scale=scale, zero_point=zero, axis=1)
    op("constexpr_affine_dequantize", None, IOS16, quantized_data=levels, scale=scale, zero_point=zero, axis=1)
    op("constexpr_cast", None, IOS16, source_val=floats(5, 8).astype(np.float16), output_dtype="fp32")
    packed = ints(30, most=256).astype(np.uint8)
    op("constexpr_lut_to_dense", None, IOS16, indices=packed, lut=floats(64), shape=np.array([5, 8], np.uint32))
    count = int(np.unpackbits(packed).sum())
    op(
        "constexpr_sparse_to_dense",
        None,
        IOS16,
        nonzero_data=floats(count),
        mask=packed,
        shape=np.array([30, 8], np.uint32),
    )
    data, offset = narrow(ints(6, 8, least=-8, most=8), "int4"), narrow(ints(6, 2), "int4")
    op("constexpr_blockwise_shift_scale", data=data, scale=floats(6, 2), offset=offset)
    op("constexpr_lut_to_dense", indices=narrow(ints(6, 8, most=8), "uint3"), lut=floats(2, 1, 8, 1))
    op("constexpr_lut_to_dense", indices=narrow(ints(6, 8, most=4), "uint2"), lut=floats(1, 2, 4, 3), vector_axis=0)
    mask = narrow(ints(6, 8, most=2), "uint1")
    count = int(mask.sum())
    op("constexpr_sparse_to_dense", nonzero_data=floats(count), mask=mask)
    indices, table, dense = narrow(ints(count, most=4), "uint2"), floats(2, 1, 4, 1), np.zeros((6, 8), int)
    dense[mask == 1] = indices
    expected = table[np.arange(6)[:, None] // 3, 0, dense, 0][mask == 1]
    op("constexpr_lut_to_sparse", expected, indices_mask=mask, indices_nonzero_data=indices, lut=table)
    scales, data = floats(2, 2), np.int8(indices.tolist())
    expected = (dense * np.kron(scales, np.ones((3, 4))))[mask == 1]
    op("constexpr_sparse_blockwise_shift_scale", expected, data_mask=mask, nonzero_data=data, scale=scales)


def control(program):
    a = floats(3, 4)
    for sign in [1, -1]:

        def branch(x, test):
            return mb.cond(
                pred=mb.greater(x=mb.reduce_sum(x=test), y=0.0),
                _true_fn=lambda: mb.add(x=x, y=1.0),
                _false_fn=lambda: mb.mul(x=x, y=2.0),
            )

        program("cond", branch, [a, np.float32([sign])], a + 1 if sign > 0 else a * 2)

    def doubling(x):
        def step(count, y):
            return mb.add(x=count, y=1), mb.add(x=y, y=y)

        return mb.while_loop(
            _cond=lambda count, y: mb.less(x=mb.reduce_max(x=y), y=100.0), _body=step, loop_vars=(0, x)
        )

    program("while_loop", doubling, [np.float32([1, -3, 5])], [5, [32, -96, 160]])

    def lists(x):
        rows = mb.list_scatter(ls=mb.make_list(init_length=2, elem_shape=(4,)), indices=[2, 0, 1], value=x)
        rows = mb.list_write(ls=rows, index=3, value=mb.relu(x=mb.list_read(ls=rows, index=2)))
        return mb.list_gather(ls=rows, indices=[3, 1]), mb.list_length(ls=rows)

    program(
        "make_list list_scatter list_write list_read list_gather list_length",
        lists,
        [a],
        [np.stack([a[0].clip(0), a[2]]), 4],
    )


def statistics(program):
    def moments(x):
        x = mb.cast(x=x, dtype="fp32")
        return mb.reduce_mean(x=x), mb.reduce_mean(x=mb.square(x=x))

    shape, unused = [40000], [floats(1)]
    for name, make, expected in [
        ("random_uniform", lambda: mb.random_uniform(shape=shape, low=1.0, high=3.0, seed=1), [2, 13 / 3]),
        ("random_normal", lambda: mb.random_normal(shape=shape, mean=1.0, stddev=2.0, seed=1), [1, 5]),
        ("random_bernoulli", lambda: mb.random_bernoulli(shape=shape, prob=0.2, seed=1), [0.2, 0.2]),
        (
            "random_categorical",
            lambda: mb.random_categorical(x=[[0.2, 0.3, 0.5]], mode="probs", size=40000, seed=1),
            [1.3, 2.3],
        ),
    ]:
        program(name, lambda _, make=make: moments(make()), unused, expected, tolerance=0.03)


def suppression(op):
    # The second box overlaps the first by 3/5, and the last scores too little for the older op.
    boxes = np.float32([[[0, 0, 2, 2], [0.5, 0, 2, 2], [5, 5, 2, 2], [9, 9, 1, 1]]])
    scores = np.float32([[[0.8, 0], [0.1, 0.9], [0.5, 0.2], [0.1, 0]]])

    def pick(rows, kept):
        return np.stack([rows[0, i] * (i >= 0) for i in kept])[None]

    kept = [1, 2, -1]
    op(
        "non_maximum_suppression",
        [pick(boxes, kept), pick(scores, kept), [kept], [2]],
        IOS15,
        boxes=Fed(boxes),
        scores=Fed(scores),
        iou_threshold=0.5,
        score_threshold=0.2,
        max_boxes=3,
    )
    kept = [1, 0, 2]
    expected = [pick(boxes, kept).swapaxes(1, 2), pick(scores, kept).swapaxes(1, 2), [kept]]
    op(
        "non_maximum_suppression",
        expected,
        IOS17,
        boxes=Fed(boxes.swapaxes(1, 2)),
        scores=Fed(scores.swapaxes(1, 2)),
        iou_threshold=0.5,
        max_boxes=3,
        per_class_suppression=True,
    )


def write(add):
    cases = Cases(add)
    for group in [
        elementwise,
        shapes,
        indexing,
        reductions,
        products,
        windows,
        resizing,
        recurrent,
        suppression,
        compression,
    ]:
        group(cases.op)
    control(cases.program)
    statistics(cases.program)
