import { expect } from "chai";
import { tensor } from "metalbook";
import { rejection } from "../support/tensors.js";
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

  it("exchanges float64 and complex numbers, in every format", async () => {
    const arrays = `${preamble}\narrays = {"f": grid / 7, "c": (grid / 7 + 1j * grid).astype("c8")}`;
    python(
      `${arrays}
save_file(arrays, "wide.safetensors")
np.savez("wide.npz", f=np.asfortranarray(arrays["f"]).astype(">f8"), c=np.asfortranarray(grid / 7 + 1j * grid).astype(">c16"))`,
      inFolder(),
    );
    for (const [from, to] of [
      ["wide.safetensors", "our-wide.npz"],
      ["wide.npz", "our-wide.safetensors"],
    ]) {
      await tensor.save(inFolder(to), await tensor.load(inFolder(from), { dtype: { f: "float64" }, device: "cpu" }));
    }
    const same = python(
      `${arrays}
files = [np.load("our-wide.npz"), load_file("our-wide.safetensors")]
print(json.dumps([file[key].dtype == array.dtype and np.array_equal(file[key], array) for file in files for key, array in arrays.items()]))`,
      inFolder(),
    );
    expect(same).to.deep.equal(Array(4).fill(true));
  });

  it("exchanges .npz files with NumPy, compressed or not", async () => {
    python(
      `${preamble}
arrays = {"doubles": np.asfortranarray(grid / 4), "longs": grid + 2**60, "a/b": np.float32(2)}
np.savez("plain.npz", grid, **arrays)
np.savez_compressed("packed.npz", grid, **arrays)
np.savez("objects.npz", names=np.array([{}]))`,
      inFolder(),
    );
    for (const name of ["plain", "packed"]) {
      const arrays = await tensor.load(inFolder(`${name}.npz`));
      expect(arrays).to.have.keys("arr_0", "doubles", "longs", "a/b");
      expect(arrays.doubles.toArray()[1][2]).to.deep.equal([25, 26.25, 27.5, 28.75]);
      expect(arrays.longs.toArray()[0][0][1]).to.equal(2n ** 60n + 5n);
      await tensor.save(inFolder(`our-${name}.npz`), arrays, { compress: name === "packed" });
    }
    expect(await rejection(tensor.load(inFolder("objects.npz")))).to.match(/'names' from .*pickled/);
    const same = python(
      `${preamble}
pairs = [(np.load(f"our-{name}.npz"), np.load(f"{name}.npz")) for name in ["plain", "packed"]]
print(json.dumps([np.array_equal(ours[key], theirs[key]) for ours, theirs in pairs for key in theirs]))`,
      inFolder(),
    );
    expect(same).to.deep.equal(Array(8).fill(true));
  });

  it("reads the pixels that Pillow reads", async () => {
    const expected = python(
      `${preamble}
from PIL import Image, ImageOps
rows, columns = np.mgrid[:24, :40]
rgba = Image.fromarray(np.stack([rows * 10, columns * 6, 250 - rows * 3, rows + columns + 99], -1).astype("uint8"))
turned = Image.Exif()
turned[0x0112] = 6
images = {f"{mode}.png": (rgba.convert(mode), {}) for mode in ["1", "L", "LA", "RGB", "RGBA"]} | {
    "palette.png": (rgba.convert("RGB").convert("P"), {}),
    "interlaced.jpg": (rgba.convert("RGB"), {"progressive": True}),
    "grey.jpg": (rgba.convert("L"), {}),
    "turned.jpg": (rgba.convert("RGB"), {"exif": turned}),
    "deep.png": (Image.fromarray((rows * 2000 + columns).astype("uint16")), {}),
}
expected = {}
for name, (image, options) in images.items():
    image.save(name, **options)
    read = ImageOps.exif_transpose(Image.open(name))
    pixels = np.atleast_3d(read.convert({"1": "L", "P": "RGB"}[read.mode]) if read.mode in "1P" else read)
    expected[name] = [pixels.shape, pixels.ravel().tolist()]
print(json.dumps(expected))`,
      inFolder(),
    );
    expect(Object.keys(expected)).to.have.length(10);
    for (const [name, [shape, pixels]] of Object.entries(expected)) {
      const image = await tensor.fromImage(inFolder(name));
      expect(image.shape, name).to.deep.equal(shape);
      const worst = image.data().reduce((most, x, i) => Math.max(most, Math.abs(x - pixels[i])), 0);
      // JPEG leaves decoders some freedom in rounding.
      expect(worst, name).to.be.at.most(name.endsWith(".jpg") ? 2 : 0);
    }
  });

  it("says what a PyTorch checkpoint is", async () => {
    python(`import torch\ntorch.save({"weight": torch.ones(2)}, "model.pt")`, inFolder());
    expect(await rejection(tensor.load(inFolder("model.pt")))).to.include("PyTorch checkpoint");
  });
});
