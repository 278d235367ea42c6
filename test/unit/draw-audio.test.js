import { expect } from "chai";
import { tensor } from "metalbook";
import { drawAudio } from "#kernel/display/charts/audio.js";
import { expectSafe, HOSTILE, picturesOf, textOf } from "../support/displays.js";

describe("display.audio", () => {
  const sampleRate = 8000;
  const playedBy = ({ player }) => [...new Int16Array(Uint8Array.from(picturesOf(player)[0]).buffer, 44)];

  it("plays tensors, arrays and what fromAudio gives, and scales down only what would clip", () => {
    const rows = [
      [0.5, -0.25],
      [0, 0.125],
    ];
    for (const data of [rows, tensor(rows), rows.map((row) => tensor(row))])
      expect(playedBy(drawAudio(data, { sampleRate }))).to.deep.equal([16384, 0, -8192, 4096]);
    const loud = drawAudio({ samples: Int16Array.of(100, -400), sampleRate }, { title: HOSTILE });
    expect(playedBy(loud)).to.deep.equal([8192, -32768]);
    expect(textOf(loud.waveform)).to.include("8,000 Hz, mono, peak 400 Scaled down");
    for (const bundle of [loud, drawAudio([0], { sampleRate })].flatMap(Object.values)) expectSafe(bundle);
  });

  it("says what it cannot play", () => {
    expect(() => drawAudio([0], {})).to.throw("sampleRate: 16000");
    for (const [data, cause] of [
      [[], "no samples"],
      [[0, NaN], "sample 1 is NaN"],
      [[[0], [0, 1]], "differ in length"],
      [tensor.zeros([100, 2]), "Transpose it"],
      [tensor.zeros([1e9]), "Play a slice"],
    ])
      expect(() => drawAudio(data, { sampleRate })).to.throw(cause);
  });
});
