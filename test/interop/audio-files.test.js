import { expect } from "chai";
import { metal, tensor } from "metalbook";
import { drawAudio } from "#kernel/display/charts/audio.js";
import { writeFileSync } from "node:fs";
import { checksIn, expectRun } from "../support/checks.js";
import { picturesOf } from "../support/displays.js";
import { python, useNotebookFolder } from "../support/notebooks.js";
import { notebookOf, useRunFolder } from "../support/runs.js";
import { wav } from "../support/wav.js";

const PROGRAM = `
import json, wave, numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly
random = np.random.default_rng(0)
cases = []
def expect(name, frames, tolerance=0, **options):
    array = frames.T.squeeze().astype("float32")
    cases.append([name, options, array.shape, array.ravel().tolist(), tolerance])
for channels in 1, 2, 5:
    for width in 1, 2, 3, 4:
        name, full = f"pcm-{channels}-{width}.wav", 2 ** (8 * width - 1)
        frames = random.integers(-full, full, (101, channels))
        frames[:2] = [[-full], [full - 1]]
        with wave.open(name, "wb") as file:
            file.setparams((channels, width, 22050, 0, "NONE", ""))
            file.writeframes((frames + 128 * (width == 1)).view("uint8").reshape(-1, 8)[:, :width].tobytes())
        expect(name, frames / full)
    for dtype in "float32", "float64":
        frames = random.standard_normal((101, channels)).astype(dtype)
        wavfile.write(f"{dtype}-{channels}.wav", 22050, frames)
        expect(f"{dtype}-{channels}.wav", frames)
expect("float64-5.wav", frames.mean(1), 1e-6, mono=True)
# Tones that both filters pass, and that fade at the ends.
frames = np.sin(np.outer(np.arange(3001), random.uniform(0, 0.5, 2))) * np.hanning(3001)[:, None]
wavfile.write("tones.wav", 22050, frames)
for rate in 8000, 16000, 44100, 48000:
    expect("tones.wav", resample_poly(frames, rate, 22050, window=("kaiser", 12)), 2e-5, sampleRate=rate)
rate, played = wavfile.read("played.wav")
print(json.dumps([cases, [rate, played.tolist()]]))`;

describe("sound files, with Python's wave and SciPy", () => {
  const inFolder = useNotebookFolder();

  it("reads and resamples as they do, and plays a file that they read", async () => {
    const shown = drawAudio(
      tensor([
        [0.5, -1],
        [0, 0.25],
      ]),
      { sampleRate: 8000 },
    );
    writeFileSync(inFolder("played.wav"), picturesOf(shown.player)[0]);
    const [cases, played] = python(PROGRAM, inFolder());
    expect(played).to.deep.equal([
      8000,
      [
        [16384, 0],
        [-32768, 8192],
      ],
    ]);
    expect(cases).to.have.length(23);
    for (const [name, options, shape, values, tolerance] of cases) {
      const { samples, sampleRate } = await tensor.fromAudio(inFolder(name), options);
      expect([samples.dtype, samples.shape, sampleRate], name).to.deep.equal([
        "float32",
        shape,
        options.sampleRate ?? 22050,
      ]);
      const worst = samples.data().reduce((most, x, i) => Math.max(most, Math.abs(x - values[i])), 0);
      expect(worst, name).to.be.at.most(tolerance);
    }
    expect(JSON.stringify(metal.about().files)).to.include("tones.wav");
  });
});

describe("sound and labelled points under --check", () => {
  const folder = useRunFolder();
  const { checkWith } = checksIn(folder);

  it("compares samples within the tolerance, and labels exactly", async () => {
    writeFileSync(folder.path("a.wav"), wav(Int16Array.of(9000, -20000, 3000)));
    const play = `const { samples, sampleRate } = await tensor.fromAudio("a.wav", { sampleRate: 16000 });
display.audio(samples.mul(0.5), { sampleRate });`;
    folder.write("a.ipynb", notebookOf(play, 'display.plot([1, 2], { kind: "scatter", labels: ["cat", "dog"] });'));
    await expectRun(folder.run("a.ipynb"), 0);
    await expectRun(checkWith("0.5", "0.500002"), 0, /match within/);
    await expectRun(checkWith("0.5", "0.6"), 1, /samples/);
    await expectRun(checkWith("dog", "cow"), 1, /cow/);
  });
});
