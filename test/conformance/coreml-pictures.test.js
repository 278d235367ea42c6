// Many rows, pictures of any size, and the way back to them.
import { expect } from "chai";
import { metal, tensor } from "metalbook";
import { arrayFeature, detectorModel, imageFeature, useModels } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose } from "../support/tensors.js";

const bytes = (rows) => tensor(rows, { dtype: "uint8" });
const blank = (height, width) => tensor.zeros([height, width, 3], { dtype: "uint8" });

describe("what predict takes", () => {
  const { program, message } = useModels();
  /** Gives back the grey picture that it saw. */
  const mirror = (height, width, rest) =>
    message({
      description: {
        input: [imageFeature("image", height, width, { colorSpace: 10, ...rest })],
        output: [arrayFeature("y")],
      },
      neuralNetwork: {
        layers: [{ input: ["image"], output: ["y"], squeeze: { axes: [0, 1] } }],
        arrayInputShapeMapping: 1,
        imageInputShapeMapping: 1,
      },
    });

  onEveryDevice(() => {
    it("predicts for many rows, and names a wrong one before a state changes", async () => {
      const vector = "tensor<fp32, [1]>";
      const body = `${vector} old = read_state(input = total); ${vector} y = add(x = old, y = x);
        write_state(data = y, input = total);`;
      const model = await program(`${vector} x, state<${vector}> total`, body, "y");
      const state = model.makeState();
      const totals = model.predict([{ x: [1] }, { x: [2] }, { x: [4] }], state);
      expect(totals.map(({ y }) => y.item())).to.deep.equal([1, 3, 7]);
      expect(() => model.predict([{ x: [1] }, { z: [2] }], state)).to.throw(
        'predict, row 1: the model has no input "z"',
      );
      expect(() => model.predict([[1]], state)).to.throw("row 0: give the inputs by name");
      expect(state.read("total").item()).to.equal(7);
      expect(model.predict([], state)).to.deep.equal([]);
      expect(() => model.predict({ x: [1] }, state, { fit: "fill" })).to.throw("no image input");
      expect(() => model.detect({ x: [1] })).to.throw("model.placement");
    });

    it("stretches, crops or frames a picture, with Pillow's numbers", async () => {
      const model = await mirror(2, 2);
      const image = bytes([
        [0, 40, 80, 200],
        [10, 50, 90, 250],
      ]);
      const seen = (fit, given = image) => model.predict({ image: given }, { fit }).y.data();
      // Of Image.resize, ImageOps.fit and ImageOps.pad, with Image.BILINEAR.
      expectClose(seen("fill"), [29, 126, 39, 153]);
      expectClose(seen("cover"), [40, 80, 50, 90]);
      expectClose(seen("contain"), [34, 140, 0, 0]);
      const texture = metal.device.texture({ width: 4, height: 2, format: "r32Float" });
      texture.write(Float32Array.from(image.data(), (x) => x / 255));
      expectClose(seen("contain", texture), [33.571, 139.286, 0, 0], 1e-4);
      const total = (floats) => model.predict({ image: floats }, { fit: "cover" }).y.sum();
      expectClose(tensor.grad(total)(image.astype("float32")).data(), [0, 1, 1, 0, 0, 1, 1, 0]);
      expect(() => seen(undefined)).to.throw('Pass { fit: "fill" }');
      expect(() => seen("crop")).to.throw('fit must be "fill" or "cover" or "contain"');
      expect(() => seen("fill", blank(0, 4))).to.throw("uint8 [0, 4, 3]");
    });

    it("chooses the nearest size that a flexible model allows", async () => {
      const sizes = [2, 4].flatMap((n) => [
        { height: n, width: n },
        { height: n, width: 2 * n },
      ]);
      const range = { lowerBound: 4, upperBound: 8 };
      const listed = await mirror(2, 2, { enumeratedSizes: { sizes } });
      const ranged = await mirror(4, 4, { imageSizeRange: { heightRange: range, widthRange: range } });
      const frame = (model, ...size) => model.predict({ image: blank(...size) }, { fit: "contain" }).y.shape;
      expect([frame(listed, 30, 50), frame(listed, 1, 1)].join(" ")).to.equal("4,8 2,2");
      expect([frame(ranged, 30, 40), frame(ranged, 2, 3), frame(ranged, 5, 7)].join(" ")).to.equal("6,8 4,6 5,7");
    });

    it("gives a detector's boxes in the picture, whether it counts in fractions or in pixels", async () => {
      const scores = [
        [0.25, 0.75],
        [0.5, 0],
      ];
      const fractions = [
        [0.5, 0.25, 0.25, 0.5],
        [0.0625, 0.5, 0.125, 0.25],
      ];
      const inPixels = fractions.map((box) => box.map((x, at) => x * (at % 2 ? 8 : 16)));
      const [model, counting] = [
        await message(detectorModel(fractions, scores)),
        await message(detectorModel(inPixels, scores)),
      ];
      const inputs = { image: blank(80, 80) };
      const where = (fit, detector = model) => detector.predict(inputs, { fit }).where.toArray();
      expect(where("fill")).to.deep.equal([...fractions, [0, 0, 0, 0]]);
      // The picture is columns 4 to 12 of the input, or rows -4 to 12.
      expect(where("contain")).to.deep.equal([
        [0.5, 0.25, 0.5, 0.5],
        [-0.375, 0.5, 0.25, 0.25],
        [0, 0, 0, 0],
      ]);
      expect(where("cover")[0]).to.deep.equal([0.5, 0.375, 0.25, 0.25]);
      expect(where("cover", counting)[0]).to.deep.equal([40, 30, 20, 20]);
      for (const detector of [model, counting]) {
        const found = detector.detect(inputs, { fit: "contain" });
        expect(found).to.deep.equal({ boxes: [[20, 0, 60, 40]], labels: ["dog"], scores: [0.75] });
        expect(detector.detect({ image: blank(8, 16) }).boxes[1]).to.deep.equal([0, 3, 2, 5]);
      }
    });

    it("carries any model's boxes, points and masks back", async () => {
      const model = await mirror(4, 4);
      const [framed, cropped] = ["contain", "cover"].map((fit) => model.placement({ image: blank(4, 8) }, { fit }));
      expect({ ...framed }).to.deep.equal({ left: 0, top: 1, width: 4, height: 2 });
      expect(framed.boxes([[1, 1, 4, 2]]).toArray()).to.deep.equal([[2, 0, 8, 2]]);
      expect(cropped.points([[1, 3, 0.5]]).toArray()).to.deep.equal([[3, 3, 0.5]]);
      const rowsOf = (mask) => mask.toArray().map((row) => row.join(""));
      const mask = bytes([
        [1, 2],
        [3, 4],
      ]);
      expect(rowsOf(framed.mask(mask))).to.deep.equal(["11112222", "11112222", "33334444", "33334444"]);
      expect(rowsOf(cropped.mask(mask))).to.deep.equal(["00112200", "00112200", "00334400", "00334400"]);
      expect(framed.boxes([]).size).to.equal(0);
      expect(() => framed.boxes([1, 2])).to.throw("expected [..., 4]");
      expect(() => model.placement({ image: blank(4, 8) })).to.throw("Pass { fit");
    });
  });
});
