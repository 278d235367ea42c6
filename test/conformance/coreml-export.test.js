// On a Mac, these packages are loaded in Apple's runtime. test/interop/export.test.js has more kinds.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { coreml, metal, models, nn, tensor } from "metalbook";
import { OURS } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { ALL_CASES, exportCase, filesIn } from "../support/export-cases.js";
import { GPT2 } from "../support/models.js";
import { expectClose, rejection } from "../support/tensors.js";

const QUICK = ["flexible batches and sides", "int4 weights", "a state", "an image classifier", "llama"];

onEveryDevice(() => {
  describe("coreml.export", function () {
    this.timeout(120_000);
    let folder;
    beforeEach(() => (folder = mkdtempSync(join(tmpdir(), "metalbook-export-"))));
    afterEach(() => rmSync(folder, { recursive: true }));
    const inFolder = (name) => join(folder, name);
    const path = () => inFolder("Net.mlpackage");
    const inputs = () => ({ x: tensor.ones([2, 2]) });
    const failure = (model, options) => rejection(coreml.export(model, path(), { inputs: inputs(), ...options }));

    for (const name of QUICK)
      it(`matches its source: ${name}`, async () => (await exportCase(ALL_CASES[name], path()))());

    it("lists all that Core ML lacks, by line, and writes nothing", async () => {
      const kernel = metal
        .compile("kernel void twice(device float* a, uint i [[thread_position_in_grid]]) { a[i] *= 2; }")
        .kernel("twice");
      const model = (x) => {
        const own = x.add(1);
        kernel.dispatch({ a: own }, { threads: 4 });
        const running = own.cumprod(0);
        x.cumprod(1); // no result needs this
        return nn.dropout(running, 0.5);
      };
      const source = readFileSync(new URL(import.meta.url), "utf8").split("\n");
      const first = source.findIndex((line) => line.includes("kernel.dispatch")) + 1;
      const lines = (await failure(model)).split("\n").slice(1);
      expect(lines, lines.join()).to.have.length(3);
      expect(lines[0]).to.include(`coreml-export.test.js:${first}: the shader "twice"`);
      expect(lines[1]).to.include(`:${first + 1}: cumprod`);
      expect(lines[2]).to.include(`:${first + 3}: the random numbers of dropout. Call eval()`);
      expect(readdirSync(inFolder("."))).to.deep.equal([]);
    });

    it("refuses to freeze what follows from the inputs, or from a flexible length", async () => {
      const shapes = { x: [[1, 30], 2] };
      for (const [model, options, message] of [
        [(x) => x.mul(x.sum().item()), {}, "a read of numbers"],
        [(x) => x.select(x.ge(0)), {}, "a read of numbers"],
        [(x) => (x.shape[0] > 25 ? x.exp() : x), { shapes }, "steps that differ"],
        [(x) => x.mul(Math.log(x.shape[0])), { shapes }, "no sum, product or quotient"],
        [(x) => x.add(Array(x.shape[0]).fill([1, 2])), { shapes }, "made in JavaScript"],
        [(x) => x.reshape(4), { shapes }, "shapes allows x of [7, 2]"],
      ])
        expect(await failure(model, options)).to.include(message);
    });

    it("finds the right formula in a narrow range", async () => {
      await coreml.export((x) => x.mul(x.shape[0] ** 2), path(), { inputs: inputs(), shapes: { x: [[1, 3], 2] } });
      const loaded = await coreml.load(path());
      expect([1, 2, 3].map((rows) => loaded.predict({ x: tensor.ones([rows, 2]) }).output.data()[0])).to.deep.equal([
        1, 4, 9,
      ]);
    });

    it("refuses a weight that would become infinite, and leaves nothing", async () => {
      expect(await failure((x) => nn.linear(x, [[1, 1e5]]))).to.include('precision: "float32"');
      expect(readdirSync(folder)).to.deep.equal([]);
    });

    it("names the option that is wrong", async () => {
      for (const [options, message] of [
        [{ inputs: undefined }, "give an example of each input"],
        [{ inputs: tensor.ones([1]) }, "inputs must be an object of names"],
        [{ inputs: { "a b": [1] } }, "does not take 'a b' as a name"],
        [{ outputs: ["x"] }, '"x" names two things'],
        [{ outputs: ["a", "b"] }, "each of the model's 1 results"],
        [{ precision: "int8" }, 'write weights: "int8"'],
        [{ weights: "int2" }, 'weights must be "int8" or "int4"'],
        [{ shapes: { y: [2, 2] } }, "there is no input 'y'"],
        [{ shapes: { x: [[3, 9], 2] } }, "leaves out the example's 2"],
        [{ shapes: { x: ["n", 2] } }, "ranges: { n: [least, most] }"],
        [{ images: { x: {} } }, "an image is floats of"],
        [{ labels: ["a", "b"] }, "must be [1, 2], but is [2, 2]"],
        [{ labels: ["a", "a"] }, "is there twice"],
        [{ context: 8 }, "context is for a text model"],
      ])
        expect(await failure((x) => x, options)).to.include(message);
      const tooLong = coreml.export(models.fromConfig(GPT2), path(), { context: 65 });
      expect(await rejection(tooLong)).to.match(/context .*64/);
    });

    it("repeats byte for byte, replaces only a package, and leaves the model in training", async () => {
      const model = new nn.Sequential(new nn.Linear(2, 8), new nn.Dropout(0.5));
      await coreml.export(model, path(), { inputs: inputs() });
      const first = filesIn(path());
      await coreml.export(model, path(), { inputs: { x: tensor.zeros([2, 2]) } });
      await failure((x) => x.cumprod(0));
      expect(filesIn(path())).to.deep.equal(first);
      expect(readdirSync(inFolder("."))).to.deep.equal(["Net.mlpackage"]);
      expect(model.training).to.equal(true);
      mkdirSync(inFolder("Mine.mlpackage/notes"), { recursive: true });
      const refused = await rejection(coreml.export(model, inFolder("Mine.mlpackage"), { inputs: inputs() }));
      expect(refused).to.include("is not a Core ML package");
      expect(existsSync(inFolder("Mine.mlpackage/notes"))).to.equal(true);
    });

    it("keeps in float32 what float16 cannot hold, and writes a shared weight once", async () => {
      const table = tensor.ones([64, 2]);
      const model = (x) => [
        nn.rmsNorm(x.mul(1000)),
        x.div(1e5).mul(1e5),
        nn.linear(x, table).add(table.gather(x.astype("int32")).sum()),
      ];
      await coreml.export(model, path(), { inputs: inputs(), outputs: ["normal", "same", "tied"] });
      const loaded = await coreml.load(path(), OURS);
      const { normal, same } = loaded.predict(inputs());
      expectClose([...normal.data(), ...same.data()], Array(8).fill(1), 0.01);
      // The file's header counts its arrays: the table, and the zeros of the bias.
      expect(readFileSync(`${path()}/Data/com.apple.CoreML/weights/weight.bin`).readUInt32LE(0)).to.equal(2);
    });
  });
});
