"""Has tinygrad render MSL for many small programs, on its device that runs nothing, and prints each as JSON.

A program is a list of steps, which write to numbered buffers or launch a kernel, with NumPy's answer at the end.
"""

import base64
import json
import os
import sys
import types

import numpy as np

os.environ.update(
    DEV="NULL:METAL:Apple9", PARALLEL="0", CACHELEVEL="0", NULL_ALLOW_COPYOUT="1", LRU="0", NO_MEMORY_PLANNER="1"
)

from tinygrad import Tensor, dtypes
from tinygrad.device import Compiler
from tinygrad.runtime import ops_null

# The base class passes source through, and the real one needs a Mac.
sys.modules["tinygrad.runtime.ops_metal"] = types.SimpleNamespace(MetalCompiler=Compiler)

steps = []
sizes = []


def encoded(data):
    return base64.b64encode(bytes(data)).decode()


def allocate(_, size, options):
    sizes.append(size)
    return len(sizes) - 1


def launch(program, *buffers, global_size, local_size, **_):
    steps.append({"source": program.source, "buffers": buffers, "threadgroups": global_size, "threadgroup": local_size})


ops_null.NullAllocator._alloc = allocate
ops_null.NullAllocator._copyin = lambda _, buffer, data: steps.append({"buffer": buffer, "data": encoded(data)})
ops_null.NullAllocator._copyout = lambda _, data, buffer: steps.append({"result": buffer})
ops_null.NullProgram.__init__ = lambda program, _, binary: setattr(program, "source", binary.lib.decode())
ops_null.NullProgram.__call__ = launch

random = np.random.default_rng(4)


def floats(*shape, dtype=np.float32):
    return random.uniform(-2, 2, shape).astype(dtype)


def integers(dtype, *shape):
    return random.integers(1, 100, shape).astype(dtype)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))


def same(function):
    return function, function


UNARY = {
    "exp": (Tensor.exp, np.exp),
    "log": (lambda x: (x.abs() + 1).log(), lambda x: np.log(abs(x) + 1)),
    "sin": (Tensor.sin, np.sin),
    "rsqrt": (lambda x: (x * x + 1).rsqrt(), lambda x: (x * x + 1) ** -0.5),
    "tanh": (Tensor.tanh, np.tanh),
    "sigmoid": (Tensor.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    "floor": (Tensor.floor, np.floor),
    "clip": same(lambda x: x.clip(-1, 0.5)),
    "transpose": same(lambda x: x.T + 1),
    "slice": same(lambda x: x[1::2, ::-1] * 2),
    "pad": (lambda x: x.pad(((1, 2), (3, 0))), lambda x: np.pad(x, ((1, 2), (3, 0)))),
    "triangle": (Tensor.tril, np.tril),
    "sum": same(lambda x: x.sum()),
    "row sums": same(lambda x: x.sum(1)),
    "column maxima": same(lambda x: x.max(0)),
    "variance": (lambda x: x.var(1, correction=0), lambda x: x.var(1)),
    "softmax": (Tensor.softmax, softmax),
    "argmax": same(lambda x: x.argmax(1)),
    "cumsum": same(lambda x: x.cumsum(1)),
}
INTEGER = {
    "arithmetic": same(lambda a, b: a // b + a % b * b),
    "bits": same(lambda a, b: (a & b) ^ (a >> 2) | (b << 1)),
    "choice": (lambda a, b: (a < b).where(a, b).max(0), lambda a, b: np.minimum(a, b).max(0)),
}


def programs():
    shapes = [(7, 13), (32, 256), (3, 1024), (48, 48)]
    for shape, dtype in [*((shape, np.float32) for shape in shapes), ((16, 32), np.float16), ((5, 6), np.float16)]:
        for name, functions in UNARY.items():
            yield name, *functions, floats(*shape, dtype=dtype)
    for dtype in [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]:
        for name, functions in INTEGER.items():
            yield name, *functions, integers(dtype, 9, 20), integers(dtype, 9, 20)
        yield "cast", lambda a: a.float() / 4, lambda a: a / 4, integers(dtype, 33)
    for dtype in [np.float32, np.float16]:
        for m, k, n in [(5, 7, 3), (1, 256, 64), (8, 8, 8), (64, 64, 64), (32, 128, 48), (33, 65, 17), (128, 32, 128)]:
            yield "matmul", *same(lambda a, b: a @ b), floats(m, k, dtype=dtype), floats(k, n, dtype=dtype)
        for channels, size in [(3, 3), (8, 1), (16, 3)]:
            x, weight = floats(2, channels, 10, 10, dtype=dtype), floats(8, channels, size, size, dtype=dtype)
            yield (
                "conv",
                Tensor.conv2d,
                lambda x, w: np.einsum("nchwij,ocij->nohw", windows(x, w.shape[2]), w),
                x,
                weight,
            )
            yield "pool", Tensor.max_pool2d, lambda x: windows(x, 2)[:, :, ::2, ::2].max((4, 5)), x
        query, key, value = (floats(2, 16, 16, dtype=dtype) for _ in range(3))
        yield (
            "attention",
            Tensor.scaled_dot_product_attention,
            lambda q, k, v: softmax(q @ k.mT / 4) @ v,
            query,
            key,
            value,
        )
    whole = integers(np.float32, 16, 16) % 4
    yield "bfloat", lambda a: (a.cast(dtypes.bfloat16) @ a.cast(dtypes.bfloat16)).float(), lambda a: a @ a, whole
    yield "gather", *same(lambda a, i: a[i]), floats(100, 8), integers(np.int32, 12)
    yield "sort", lambda a: a.sort()[0], np.sort, floats(4, 16)


for name, ours, reference, *inputs in programs():
    steps.clear()
    dtype = ours(*map(Tensor, inputs)).contiguous().numpy().dtype
    expected = reference(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs))
    title = f"{name} of {inputs[0].dtype} {list(inputs[0].shape)}"
    halves = inputs[0].dtype == np.float16
    print(
        json.dumps(
            {
                "title": title,
                "steps": steps,
                "sizes": sizes,
                "dtype": str(dtype),
                "halves": bool(halves),
                "expected": np.ravel(expected).tolist(),
            }
        )
    )
