import { expect } from "chai";
import { tensor } from "metalbook";
import { python, useNotebookFolder } from "../support/notebooks.js";

const DTYPES = ["float16", "float32", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"];

describe("tensor files, with NumPy and safetensors", () => {
  const inFolder = useNotebookFolder();
  const preamble = `
import json, ml_dtypes, numpy as np
from safetensors.numpy import load_file, save_file
grid = np.arange(24).reshape(2, 3, 4) * 5
dtypes = ${JSON.stringify(DTYPES)}`;

  it("reads every dtype, byte order, layout and version that NumPy writes", async () => {
    const expected = python(
      `${preamble}
expected = {}
for dtype in dtypes + ["float64"]:
    for byte_order, layout, version in [("<", "C", 1), (">", "F", 2), ("<", "F", 3)]:
        array = grid.astype(np.dtype(dtype).newbyteorder(byte_order), order=layout)
        with open(f"{dtype}-{version}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version=(version, 0))
            expected[file.name] = array.tolist()
print(json.dumps(expected))`,
      inFolder(),
    );
    expect(Object.keys(expected)).to.have.length(36);
    for (const [name, values] of Object.entries(expected)) {
      expect((await tensor.load(inFolder(name))).toArray(), name).to.deep.equal(values);
    }
  });

  it("returns a safetensors file, and each array in it, unchanged", async () => {
    python(
      `${preamble}\nsave_file({name: grid.astype(name) for name in dtypes + ["bfloat16"]}, "theirs.safetensors")`,
      inFolder(),
    );
    const tensors = await tensor.load(inFolder("theirs.safetensors"));
    expect(tensors.bfloat16.toArray()[1][2]).to.deep.equal([100, 105, 110, 115]);
    await tensor.save(inFolder("ours.safetensors"), tensors);
    for (const dtype of DTYPES) await tensor.save(inFolder(`${dtype}.npy`), tensors[dtype]);
    const same = python(
      `${preamble}
arrays = list(load_file("ours.safetensors").items()) + [(name, np.load(f"{name}.npy")) for name in dtypes]
print(json.dumps([array.dtype == name and np.array_equal(array, grid.astype(name)) for name, array in arrays]))`,
      inFolder(),
    );
    expect(same).to.deep.equal(Array(23).fill(true));
  });
});
