"""The peers of the shader benchmarks. Each line in is a case to prepare, or a count of runs to time; one line answers."""

import json
import sys
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def noise(length):
    """The same numbers in [0, 1) as in measure.ts."""
    index = np.arange(length, dtype=np.uint32)
    return ((index * index * np.uint32(0x9E3779B1) + index) >> np.uint32(8)).astype(np.float32) / 2**24


def arrays_of(case):
    out = np.zeros(case["outputLength"], np.uint32 if case["name"] == "histogram" else np.float32)
    return [out, *(noise(case["inputLength"]) for _ in range(case["inputs"]))]


def scalars_of(case):
    return [np.uint32(case["n"])] if "n" in case else []


def pocl_kernel(case):
    import pyopencl as cl

    [device] = next(p for p in cl.get_platforms() if p.name == "Portable Computing Language").get_devices()
    queue = cl.CommandQueue(cl.Context([device]))
    program = cl.Program(queue.context, (HERE / "kernels.cl").read_text()).build(["-cl-std=CL3.0"])
    return queue, getattr(program, case["name"])


def pocl(case):
    import pyopencl as cl
    import pyopencl.array

    if "format" in case:
        return pocl_images(case)
    queue, kernel = pocl_kernel(case)
    arrays = [pyopencl.array.to_device(queue, array) for array in arrays_of(case)]
    kernel.set_args(*(array.data for array in arrays), *scalars_of(case))
    return (
        lambda: cl.enqueue_nd_range_kernel(queue, kernel, case["threads"], case["threadgroup"]),
        queue.finish,
        lambda: arrays[0].get(),
    )


def pocl_images(case):
    """A filter from one image to another. The channels are bytes, or floats."""
    import pyopencl as cl

    queue, kernel = pocl_kernel(case)
    shape = (*case["threads"], 4)
    is_bytes = case["format"] == "rgba8Unorm"
    pixels = noise(case["inputLength"]).reshape(shape)
    pixels = (pixels * 256).astype(np.uint8) if is_bytes else pixels
    layout = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNORM_INT8 if is_bytes else cl.channel_type.FLOAT)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    out, source = (cl.create_image(queue.context, flags, layout, shape[:2], hostbuf=pixels) for _ in range(2))
    kernel.set_args(out, source)

    def read(_kept_alive=source):
        cl.enqueue_copy(queue, pixels, out, origin=(0, 0), region=shape[:2])
        return pixels

    return lambda: cl.enqueue_nd_range_kernel(queue, kernel, case["threads"], case["threadgroup"]), queue.finish, read


def cuda(case):
    import cupy

    kernel = cupy.RawKernel((HERE / "kernels.cu").read_text(), case["name"])
    arrays = [cupy.asarray(array) for array in arrays_of(case)]
    block = tuple(case["threadgroup"])
    grid = tuple(threads // size for threads, size in zip(case["threads"], block))
    return lambda: kernel(grid, block, (*arrays, *scalars_of(case))), cupy.cuda.Device().synchronize, arrays[0].get


def numpy(case):
    out, a, b = arrays_of(case)
    return lambda: np.add(a, b, out=out), lambda: None, lambda: out


def pytorch(case):
    import torch

    out, a, b = (torch.from_numpy(array).cuda() for array in arrays_of(case))
    return lambda: torch.add(a, b, out=out), torch.cuda.synchronize, lambda: out.cpu().numpy()


def main():
    prepare = {"PoCL": pocl, "CUDA C++": cuda, "NumPy": numpy, "PyTorch": pytorch}[sys.argv[1]]
    for line in sys.stdin:
        request = json.loads(line)
        if isinstance(request, dict):
            launch, wait, read = prepare(request)
            launch()
            answer = float(np.abs(read()).sum(dtype=np.float64))
        else:
            start = time.perf_counter()
            for _ in range(request):
                launch()
            wait()
            answer = (time.perf_counter() - start) * 1000 / request
        print(answer, flush=True)


main()
