// Apple's Core ML, on models that state all that it asks for. test/interop has many more, from coremltools.
import { cpSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { coreml, tensor } from "metalbook";
import { linearModel } from "#kernel/cli/doctor/linear-model.js";
import { arrayFeature, encodeModel, useModelFolders } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose } from "../support/tensors.js";

/** With the specification's version, which our own runtime does not read. */
const versioned = (model) => Buffer.concat([Uint8Array.of(8, 4), encodeModel(model)]);
const image = (name, colorSpace) => ({ name, type: { imageType: { width: 3, height: 2, colorSpace } } });
const doubling = { name: "twice", input: ["x"], output: ["y"], activation: { linear: { alpha: 2 } } };
const [GRAY, RGB, BGR] = [10, 20, 30];

describe("Apple's Core ML", () => {
  const write = useModelFolders();
  const fileOf = (bytes) => join(write({ "m.mlmodel": bytes }, "folder"), "m.mlmodel");
  let cache, usualCache;
  const compiled = () => readdirSync(join(cache, "coreml"));
  beforeEach(() => {
    usualCache = process.env.METALBOOK_CACHE_DIR;
    process.env.METALBOOK_CACHE_DIR = cache = mkdtempSync(join(tmpdir(), "metalbook-cache-"));
  });
  afterEach(() => {
    if (usualCache === undefined) delete process.env.METALBOOK_CACHE_DIR;
    else process.env.METALBOOK_CACHE_DIR = usualCache;
    rmSync(cache, { recursive: true });
  });

  onEveryDevice(() => {
    it("is the default, beside our own runtime", async () => {
      const path = fileOf(
        linearModel([
          [1, 2],
          [3, -4],
        ]),
      );
      for (const [options, runtime, backend] of [
        [{}, "apple", "metal"],
        [{ computeUnits: "cpuOnly" }, "apple", "metal"],
        [{ device: "cpu" }, "metalbook", "cpu"],
        [{ runtime: "metalbook" }, "metalbook", "metal"],
      ]) {
        const model = await coreml.load(path, options);
        const { y } = model.predict({ x: tensor([5, 1]) });
        expect([model.runtime, y.device.backend, y.toArray()]).to.deep.equal([runtime, backend, [7, 11]]);
        expect(model.operationCounts).to.deep.equal({ innerProduct: 1 });
      }
    });

    it("compiles a model once, and again when it changes", async () => {
      const path = fileOf(linearModel([[2]]));
      await coreml.load(path);
      const [first] = compiled();
      writeFileSync(join(cache, "coreml", first, "witness"), "");
      await coreml.load(path);
      expect(readdirSync(join(cache, "coreml", first))).to.include("witness");
      writeFileSync(path, linearModel([[3]]));
      expect((await coreml.load(path)).predict({ x: [5] }).y.toArray()).to.deep.equal([15]);
      expect(compiled()).to.have.length(1).and.not.include(first);
    });

    it("takes a link with no extension, as the Hub's cache has", async () => {
      const folder = write({ blob: linearModel([[2]]) }, "folder");
      symlinkSync("blob", join(folder, "m.mlmodel"));
      expect((await coreml.load(join(folder, "m.mlmodel"))).predict({ x: [5] }).y.toArray()).to.deep.equal([10]);
    });

    it("describes and runs a compiled model that only it can read", async () => {
      const description = {
        input: [image("x", RGB)],
        output: [arrayFeature("y", 3, 2, 3)],
        metadata: { license: "MIT", userDefined: [{ key: "k", value: "v" }] },
      };
      const source = await coreml.load(fileOf(versioned({ description, neuralNetwork: { layers: [doubling] } })));
      const path = join(write({ other: "" }, "folder"), "m.mlmodelc");
      cpSync(join(cache, "coreml", compiled()[0]), path, { recursive: true });
      const model = await coreml.load(path);
      expect(model.description.inputs).to.deep.equal(source.description.inputs);
      expect(model.description.metadata).to.deep.equal(source.description.metadata);
      const x = tensor.arange(18).reshape(2, 3, 3).astype("uint8");
      expectClose(model.predict({ x }).y.data(), x.transpose([2, 0, 1]).mul(2).data());
    });

    it("keeps each channel of an image in its place", async () => {
      for (const [from, to, shape] of [
        [RGB, RGB, [2, 3, 3]],
        [BGR, BGR, [2, 3, 3]],
        [RGB, BGR, [2, 3, 3]],
        [GRAY, GRAY, [2, 3]],
      ]) {
        const description = { input: [image("x", from)], output: [image("y", to)] };
        const model = await coreml.load(fileOf(versioned({ description, neuralNetwork: { layers: [doubling] } })));
        const x = tensor
          .arange(shape.reduce((a, b) => a * b))
          .reshape(shape)
          .astype("uint8");
        const expected = (from === to ? x : x.flip(2)).mul(2);
        expect(model.predict({ x }).y.toArray()).to.deep.equal(expected.toArray());
      }
    });

    it("says what only our own runtime can do, and times the whole", async () => {
      const model = await coreml.load(fileOf(linearModel([[2]])));
      expect(() => model.predict({ x: [1] }, { include: ["y"] })).to.throw(/runtime: "metalbook"/);
      expect(model.profile({ x: [1] }).byType.map(({ type }) => type)).to.deep.equal(["Core ML"]);
      model.dispose();
      expect(() => model.predict({ x: [1] })).to.throw(/disposed/);
    });
  }, ["metal"]);
});
