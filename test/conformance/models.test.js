// test/interop/decoders.test.js compares the architectures with transformers.
import { join } from "node:path";
import { expect } from "chai";
import { models, nn, tensor } from "metalbook";
import { useModelFolders } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { GPT2 } from "../support/models.js";
import { expectClose } from "../support/tensors.js";

/** Its table and its MLP's matrices each take several blocks of rows. */
const WIDE = { ...GPT2, vocab_size: 9000, n_inner: 9001, n_layer: 1 };

describe("a pretrained model", () => {
  const write = useModelFolders();
  onEveryDevice((device) => {
    let folder, made;
    before(async () => {
      folder = join(write({}), "wide");
      made = models.fromConfig(WIDE, { seed: 1 });
      await made.save(folder);
    });

    function expectSame(actual, expected) {
      expect(Object.keys(actual)).to.deep.equal(Object.keys(expected));
      for (const [name, each] of Object.entries(actual)) {
        expect([each.dtype, each.shape, each.device]).to.deep.equal([
          expected[name].dtype,
          expected[name].shape,
          device(),
        ]);
        const [got, wanted] = [each, expected[name]].map((one) => Buffer.from(one.data().buffer));
        expect(got.equals(wanted), name).to.equal(true);
      }
    }

    it("has the weights of its seed", () => {
      const { wte, h } = made.transformer;
      const numbers = wte.weight.data();
      expectClose([Math.sqrt(numbers.reduce((sum, x) => sum + x * x, 0) / numbers.length) / 0.02], [1], 0.01);
      expect([h[0].ln_1.weight.data()[0], h[0].attn.c_attn.bias.data()[0]]).to.deep.equal([1, 0]);
      expectSame(models.fromConfig(WIDE, { seed: 1 }).state(), made.state());
      expect(models.fromConfig(WIDE, { seed: 2 }).transformer.wte.weight.data()[0]).not.to.equal(numbers[0]);
    });

    it("converts as it loads, as astype would afterwards", async () => {
      const whole = await tensor.load(join(folder, "model.safetensors"), { dtype: "bfloat16" });
      const loaded = (await models.load(folder, { dtype: "bfloat16" })).parameters();
      expectSame(loaded, Object.fromEntries(Object.keys(loaded).map((name) => [name, whole[name]])));
    });

    it("quantises as it loads, as nn.quantize would afterwards", async () => {
      const later = nn.quantize(await models.load(folder), { weights: "int4" });
      expectSame((await models.load(folder, { weights: "int4" })).state(), later.state());
    });
  });
});
