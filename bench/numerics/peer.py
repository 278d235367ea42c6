"""Times NumPy for bench/numerics.ts. Each line of input is a request, and gets a line of output."""

import json
import sys
import timeit

import numpy as np

random = np.random.default_rng(0)
print(json.dumps(np.__version__), flush=True)
for line in sys.stdin:
    request = json.loads(line)
    arrays = [random.standard_normal(shape, np.float32) for shape in request["shapes"]]
    names = {"np": np, "z": arrays[0] + 1j * np.flip(arrays[0]), **dict(zip("ab", arrays, strict=False))}
    seconds = timeit.repeat(request["code"], number=1, repeat=request["samples"] + 1, globals=names)
    print(json.dumps([1000 * each for each in seconds[1:]]), flush=True)
