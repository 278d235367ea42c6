// Other people's models, with the answers that their SOURCES.md gives.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { coreml, metal, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose } from "../support/tensors.js";

const SHARED = process.env.METALBOOK_SHARED;
const path = (name) => join(SHARED, "models", name);
const load = (name) => coreml.load(path(name));
const json = (name) => JSON.parse(readFileSync(path(name), "utf8"));
const raw = (Type, name) => new Type(new Uint8Array(readFileSync(path(name))).buffer);

(SHARED ? describe : describe.skip)("sample Core ML models", () => {
  onEveryDevice(() => {
    it("runs a GRU that was converted to a loop", async () => {
      const model = await coreml.load(join(SHARED, "cases/coreml/gru-loop.mlmodel"));
      expectClose(model.predict({ x: tensor.ones([2, 1, 1]) }).y.data(), [-0.20315, -0.34816], 1e-5);
    });

    it("reads handwritten digits, from tensors and from textures", async () => {
      const model = await load("mnist-small/MNIST.mlmodel");
      const { probabilities } = json("mnist-small/expected.json");
      json("mnist-digits.json").digits.forEach(({ label, pixels }, index) => {
        const data = Uint8Array.from(pixels.flatMap((gray) => [gray, gray, gray, 255]));
        const images = [
          tensor(Uint8Array.from(pixels), { shape: [28, 28] }),
          metal.device.texture({ width: 28, height: 28, data }),
        ];
        for (const image of images) {
          const { classLabel, output } = model.predict({ image });
          expect(classLabel).to.equal(String(label));
          expectClose(Object.values(output), probabilities[index], 1e-5);
        }
      });
    });

    it("runs the identity, and Apple's compiled product", async () => {
      expect((await load("identity/identity.mlmodel")).predict({ x: [1.5, -2] }).y.toArray()).to.deep.equal([1.5, -2]);
      const x = tensor.arange(10).reshape(1, 10);
      const { var_3: product } = (await load("apple-mul/add_model.mlmodelc")).predict({ x, y: x.add(1) });
      expect(product.dtype).to.equal("float16");
      expect(product.toArray()).to.deep.equal([[0, 2, 6, 12, 20, 30, 42, 56, 72, 90]]);
    });

    it("transcribes singing as ONNX Runtime does, and hears A4 in a sine", async () => {
      const model = await load("basic-pitch/nmp.mlpackage");
      const outputs = model.predict({ input_2: raw(Float32Array, "basic-pitch/input_2.f32") });
      for (const name of ["Identity", "Identity_1", "Identity_2"]) {
        expectClose(outputs[name].data(), raw(Float32Array, `basic-pitch/expected_${name}.f32`), 1e-4);
      }
      const sine = Float32Array.from({ length: 43844 }, (_, i) => 0.5 * Math.sin((2 * Math.PI * 440 * i) / 22050));
      expect(model.predict({ input_2: sine }).Identity_1.mean([0, 1]).argmax().item()).to.equal(48);
    });

    for (const [folder, name] of [
      ["silero-vad", "silero-vad-unified-v6.0.0"],
      ["silero-vad-int8", "unified_int8"],
    ]) {
      it(`detects speech with ${name}, the same packaged and compiled`, async () => {
        const audio = Float32Array.from(
          [...Array(64).fill(0), ...raw(Int16Array, "silero-vad/speech_16k.s16")],
          (x) => x / 32768,
        );
        const listen = (model) => {
          let [hidden_state, cell_state] = [tensor.zeros([1, 128]), tensor.zeros([1, 128])];
          return Array.from({ length: 64 }, (_, step) => {
            const outputs = model.predict({
              audio_input: audio.subarray(512 * step, 512 * step + 576),
              hidden_state,
              cell_state,
            });
            [hidden_state, cell_state] = [outputs.new_hidden_state, outputs.new_cell_state];
            return outputs.vad_output.item();
          });
        };
        const chances = listen(await load(`${folder}/${name}.mlpackage`));
        expect(listen(await load(`${folder}/${name}.mlmodelc`))).to.deep.equal(chances);
        expectClose(chances, json(`${folder}/expected-fp32-eval.json`).vad_output, 0.02);
        expect(chances.map((chance) => chance > 0.5)).to.deep.equal(
          json("silero-vad/expected.json").vad_output.map((chance) => chance > 0.5),
        );
      });
    }

    it("accumulates in a state", async () => {
      const model = await load("stateful-accumulator/stateful-fp16.mlmodelc");
      const [first, second] = [model.makeState(), model.makeState()];
      const times = (k) => [[k, 2 * k, 3 * k, 4 * k]];
      for (const k of [1, 2, 3]) {
        expect(model.predict({ x: times(1) }, first).y.toArray()).to.deep.equal(times(k + 1));
        expect(first.read("state_0").toArray()).to.deep.equal(times(k));
      }
      expect(model.predict({ x: times(1) }, second).y.toArray()).to.deep.equal(times(2));
      expect(first.read("state_0").toArray()).to.deep.equal(times(3));
    });

    it("runs the two pipelines", async () => {
      const words = { coreml: 1, amazing: 1, and: 1, love: 1, using: 1 };
      const { classLabel, classProbability } = (await load("sentiment/SentimentPolarity.mlmodel")).predict({
        input: words,
      });
      expect(classLabel).to.equal("Pos");
      expect(classProbability.Pos).to.be.closeTo(0.5466, 1e-4);
      const sleep = await load("sleep-regressor/SleepCalculator.mlmodel");
      expect(sleep.predict({ wake: 31500, estimatedSleep: 9, coffee: 6 }).actualSleep).to.be.closeTo(37871.702, 1e-3);
    });
  });
});
