import { expect } from "chai";
import { metal, tensor } from "metalbook";
import { python, useNotebookFolder } from "../support/notebooks.js";
import { rejection } from "../support/tensors.js";

const PREAMBLE = `
import json, numpy as np, tifffile
from PIL import Image, ImageCms, ImageOps
random = np.random.default_rng(0)
expected = {}
def noise(dtype, shape):
    if dtype.startswith("float"): return (random.standard_normal(shape) * 1000).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
def expect(name, array, tolerance=0, **options):
    array = np.atleast_3d(array)
    if array.dtype in ["float16", "float64"]: array = array.astype("float32")
    expected[f"{name} {options}"] = [name, options, str(array.dtype), array.shape, array.ravel().tolist(), tolerance]`;

describe("image files, with Pillow and tifffile", () => {
  const inFolder = useNotebookFolder();

  async function compare(count, program) {
    const expected = python(`${PREAMBLE}\n${program}\nprint(json.dumps(expected))`, inFolder());
    expect(Object.keys(expected)).to.have.length(count);
    for (const [label, [name, options, dtype, shape, values, tolerance]] of Object.entries(expected)) {
      const image = await tensor.fromImage(inFolder(name), options);
      expect([image.dtype, image.shape], label).to.deep.equal([dtype, shape]);
      const worst = image.data().reduce((most, x, i) => Math.max(most, Math.abs(x - values[i])), 0);
      expect(worst, label).to.be.at.most(tolerance);
    }
  }

  it("reads every type of sample, in every layout", () =>
    compare(
      54,
      `
for dtype in "uint8 int8 uint16 int16 uint32 int32 float16 float32 float64".split():
    layouts = [
        (1, dict(byteorder=">", rowsperstrip=1)),
        (1, dict(compression="zlib", predictor="int" in dtype)),
        (2, dict(planarconfig="contig", bigtiff=True)),
        (3, dict(planarconfig="contig", photometric="rgb")),
        (3, dict(planarconfig="contig")),
        (7, dict(planarconfig="separate", tile=(16, 16), byteorder=">", compression="zlib")),
    ]
    for index, (bands, options) in enumerate(layouts):
        array, name = noise(dtype, (300, 5, bands)), f"{dtype}-{index}.tif"
        stored = np.moveaxis(array, 2, 0) if bands == 7 else array.squeeze()
        tifffile.imwrite(name, stored, **{"photometric": "minisblack", **options})
        expect(name, array)`,
    ));

  it("reads the inks, bits, palettes and profiles that Pillow reads", () =>
    compare(
      14,
      `
rgb = Image.fromarray(noise("uint8", (8, 8, 3)))
cmyk = Image.frombytes("CMYK", (8, 8), noise("uint8", 256).tobytes())
profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The same colours, with red and green exchanged.
swapped = profile.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")
for name, image, mode, tolerance, options in [
    ("cmyk.tif", cmyk, "RGB", 0, {}),
    ("cmyk.jpg", cmyk, "RGB", 2, {}),
    ("bits.tif", rgb.convert("1"), "L", 0, dict(compression="group4")),
    ("palette.tif", rgb.convert("P"), "RGB", 0, {}),
    ("palette.gif", rgb.convert("P"), "RGB", 0, {}),
    ("clear.png", rgb.convert("P"), "RGBA", 0, dict(transparency=rgb.convert("P").getpixel((0, 0)))),
    ("profile.png", rgb, "RGB", 0, dict(icc_profile=swapped)),
    ("float.tif", Image.fromarray(noise("float32", (8, 8))), "F", 0, dict(compression="tiff_lzw", tiffinfo={317: 3})),
    ("int.tif", Image.fromarray(noise("int32", (8, 8))), "I", 0, dict(compression="packbits")),
]:
    image.save(name, **options)
    expect(name, Image.open(name).convert(mode), tolerance)
expect("cmyk.tif", cmyk.convert("RGBA"), channels=4)
deep = noise("uint16", (8, 8, 3))
tifffile.imwrite("deep.tif", deep, photometric="rgb", iccprofile=profile)
expect("deep.tif", deep)
ramp = (np.mgrid[:64, :64].sum(0) * 500).astype("uint16")
Image.fromarray(ramp).save("ramp.png")
expect("ramp.png", np.dstack([ramp] * 3 + [ramp * 0 + 65535]), channels=4)
expect("ramp.png", Image.fromarray(ramp).resize((32, 32), Image.LANCZOS), 200, width=32)
Image.new("CMYK", (8, 8), (255, 0, 55, 0)).save("flat.jpg")
expect("flat.jpg", Image.open("flat.jpg").resize((4, 4)).convert("RGB"), 2, width=4)`,
    ));

  it("crops as Pillow's fit does, and letterboxes as its pad does", () =>
    compare(
      90,
      `
y, x = np.mgrid[:48, :72]
rgba = Image.fromarray(np.dstack([40 + 2 * x, 40 + 4 * y, 230 - x - 2 * y, 255 - x]).astype("uint8"))
rgb = rgba.convert("RGB")
def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return dict(exif=exif)
files = [
    ("rgb.png", rgb, {}), ("rgba.png", rgba, {}), ("grey.png", rgb.convert("L"), {}), ("la.png", rgba.convert("LA"), {}),
    ("deep.png", Image.fromarray((9000 + 400 * x + 500 * y).astype("uint16")), {}),
    ("rgb.tif", rgb, {}), ("cmyk.tif", rgb.convert("CMYK"), {}), ("turned.jpg", rgb, dict(quality=98, **turned(6))),
    *[(f"turned-{n}.png", rgb, turned(n)) for n in range(2, 9)],
]
for name, image, options in files:
    image.save(name, **options)
    image = ImageOps.exif_transpose(Image.open(name))
    if image.mode == "CMYK": image = image.convert("RGB")
    # Both multiply alpha in and round to 8 bits before they resize, and their JPEG decoders round differently.
    tolerance = {"rgba.png": 5, "la.png": 5, "turned.jpg": 5, "deep.png": 3 * 257}.get(name, 3)
    for fit, resize, sizes in [
        ("cover", ImageOps.fit, [(24, 24), (36, 12), (96, 96)]),
        ("contain", ImageOps.pad, [(24, 39), (39, 24), (90, 90)]),
    ]:
        for width, height in sizes:
            expect(name, resize(image, (width, height), Image.LANCZOS), tolerance, width=width, height=height, fit=fit)`,
    ));

  it("reads the page that is asked for, and never one unasked", async () => {
    await compare(
      5,
      `
frames = [Image.fromarray(noise("uint8", (6, 7, 3))) for _ in range(5)]
for name, page in [("five.tif", 3), ("five.gif", 2), ("five.webp", 4), ("five.png", 0)]:
    frames[0].save(name, save_all=True, append_images=frames[1:], lossless=True)
    image = Image.open(name)
    image.seek(page)
    expect(name, image.convert("RGB"), page=page, channels=3)
stack = noise("float32", (5, 6, 7))
tifffile.imwrite("stack.tif", stack, imagej=True)
expect("stack.tif", stack[4], page=4)
tifffile.imwrite("listed-once.tif", stack, imagej=True, truncate=True)
tifffile.imwrite("volume.tif", noise("uint8", (5, 16, 16)), volumetric=True, tile=(16, 16), photometric="minisblack")
tifffile.imwrite("predicted.tif", noise("int16", (6, 7)), byteorder=">", compression="zlib", predictor=True)`,
    );
    for (const [cause, ...names] of [
      ["it has 5 ", "five.tif", "five.gif", "five.webp", "five.png", "stack.tif"],
      ["stack of images", "listed-once.tif", "volume.tif"],
      ["big-endian int16 with a predictor", "predicted.tif"],
    ]) {
      for (const name of names) {
        for (const load of [tensor.fromImage, metal.loadTexture])
          expect(await rejection(load(inFolder(name)))).to.include(cause);
      }
    }
    expect(await rejection(tensor.fromImage(inFolder("five.png"), { page: 1 }))).to.include("only page 0");
  });
});
