// test/interop/encoders.test.js compares the architectures with transformers.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { models, nn, tensor } from "metalbook";
import { useModelFolders } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { BERT, VIT, WORDPIECE_FILES } from "../support/models.js";
import { expectClose } from "../support/tensors.js";

describe("an encoder", () => {
  const write = useModelFolders();
  async function saved(config, files) {
    const folder = write(files, "encoder");
    await models.fromConfig({ ...config, num_hidden_layers: 1, initializer_range: 0.3 }, { seed: 1 }).save(folder);
    return folder;
  }

  onEveryDevice((device) => {
    it("embeds a text in a list as it does alone, and follows every change to the model", async () => {
      const model = await models.load(await saved(BERT, WORDPIECE_FILES));
      const texts = ["a cat", "the dog sat on the mat in the park", "", "the big red dog"];
      const alone = texts.flatMap((text) => [...model.embed(text).data()]);
      expectClose(model.embed(texts).data(), alone);

      const vector = () => model.embed(texts[0]).data();
      const first = vector();
      // By now the calls are replays.
      for (let call = 0; call < 12; call++) expect(vector()).to.deep.equal(first);
      const [{ intermediate, output }] = model.encoder.layer;
      const name = "encoder.layer.0.output.LayerNorm";
      const short = () => model.embed("cat").data();
      expect(nn.inspect(model, short).activations[name].shape).to.deep.equal([1, 3, BERT.hidden_size]);
      const edited = nn.inspect(model, vector, { edit: { [name]: (x) => x.neg() } }).result;
      expectClose(
        edited,
        first.map((x) => -x),
      );
      output.LayerNorm.bias = tensor.ones(BERT.hidden_size).evaluate();
      expectClose(
        vector(),
        first.map((x) => x + 1),
      );

      let calls = 0;
      const { activation } = intermediate;
      intermediate.activation = (x) => (calls++, activation(x));
      for (let call = 0; call < 3; call++) vector();
      expect(calls).to.equal(3);
    });

    it("takes a picture as a file, bytes, a tensor or a texture", async () => {
      const processor = { size: 2, resample: 4, image_mean: [0, 0.2, 0.4], image_std: 0.5 };
      const folder = await saved(VIT, { "preprocessor_config.json": JSON.stringify(processor) });
      const model = await models.load(folder);
      const bytes = Uint8Array.from({ length: 2 * 4 * 4 }, (_, at) => at * 8);
      const [picture, file] = [tensor(bytes, { shape: [2, 4, 4] }), join(folder, "picture.png")];
      await tensor.save(file, picture);
      // A box takes the mean of each two pixels in a row.
      const expected = [0, 1, 2].flatMap((c) => [0, 1, 2, 3].map((at) => ((64 * at + 16 + 8 * c) / 255 - 0.2 * c) * 2));
      const forms = [
        file,
        readFileSync(file),
        picture,
        picture.div(255),
        device().texture({ width: 4, height: 2, data: bytes }),
      ];
      expectClose(
        (await model.preprocess(forms)).data(),
        forms.flatMap(() => expected),
      );
    });
  });
});
