import { expect } from "chai";
import { tensor } from "metalbook";
import { PNG } from "pngjs";
import { drawImage } from "#kernel/display/charts/pixels.js";
import { expectSafe, HOSTILE, textOf } from "../support/displays.js";

const [BLACK, BLUE, ORANGE, HALF_BLUE, HALF_ORANGE] = ["0,0,0", "47,128,237", "240,125,25", "24,64,119", "120,63,13"];

describe("a picture's annotations", () => {
  /** Over a black picture of 50 × 25, drawn at twice its size. */
  const draw = (options) => drawImage(tensor.zeros([25, 50]), { width: 100, ...options });
  const colorsAt = (options, ...places) => {
    const { data } = PNG.sync.read(draw(options)["image/png"]);
    return places.map((place) => {
      const [x, y] = place.split(",").map(Number);
      return data.subarray(4 * (100 * y + x), 4 * (100 * y + x) + 3).join();
    });
  };

  it("put a box in the same place in each format", () => {
    for (const options of [
      { boxes: [[10, 5, 30, 15]] },
      { boxes: tensor([[[10, 5, 20, 10]]], { dtype: "int32" }), boxFormat: "xywh" },
      { boxes: [0.4, 0.4, 0.4, 0.4], boxFormat: "cxcywh", normalized: true },
    ]) {
      expect(colorsAt(options, "20,20", "59,20", "40,10", "40,29")).to.deep.equal([BLUE, BLUE, BLUE, BLUE]);
      expect(colorsAt(options, "19,20", "60,20", "40,30", "40,20")).to.deep.equal([BLACK, BLACK, BLACK, BLACK]);
    }
  });

  it("colour by label, keep labels as text, and count what is not drawn", () => {
    const boxes = [0, 10, 20, 60, NaN].map((left) => [left, 5, left + 5, 15]);
    const options = { boxes, labels: ["cat", HOSTILE, "cat", "far", "odd"], scores: [0.5, 0.25, 1, 0, 0] };
    expect(colorsAt(options, "0,20", "20,20", "40,20")).to.deep.equal([BLUE, ORANGE, BLUE]);
    expectSafe(draw(options));
    expect(textOf(draw(options))).to.include(`cat 1.00 ${HOSTILE} 0.25 cat 0.50 Not drawn: 2 outside`);
    const twins = draw({ boxes: [boxes[0], boxes[0]], labels: ["a", "b"] });
    expect(twins["text/html"].match(/(?<=;top:)\d+/g)).to.have.members(["10", "26"]);
    expect(draw({ boxes: [], labels: [], scores: [] })["text/plain"]).to.include("nothing marked");
  });

  it("stretch masks of classes, of shares, and of objects", () => {
    const classes = { mask: [[0, 1, 2]], labels: ["sky", "road", "car"] };
    expect(colorsAt(classes, "10,9", "50,9", "90,9")).to.deep.equal([BLACK, HALF_BLUE, HALF_ORANGE]);
    expect(textOf(draw(classes)).trim()).to.equal("road car");
    expect(colorsAt({ mask: [[0.5, 1]] }, "10,9", "90,9")).to.deep.equal(["12,32,59", HALF_BLUE]);
    const objects = { mask: tensor([[[0, 1]], [[1, 0]]]).gt(0) };
    expect(colorsAt(objects, "10,9", "90,9")).to.deep.equal([HALF_ORANGE, HALF_BLUE]);
  });

  it("join keypoints, and hide the doubtful ones", () => {
    const object = (y, confidence) => [10, 40].map((x) => [x, y, x === 10 ? confidence : 1]);
    const options = { points: [object(5, 1), object(20, 0.2)], skeleton: [[0, 1]], labels: ["Ann", "Bo"] };
    const colors = colorsAt(options, "20,10", "50,10", "20,40", "50,40", "80,40");
    expect(colors).to.deep.equal([BLUE, BLUE, BLACK, BLACK, ORANGE]);
    expect(textOf(draw(options)).trim()).to.equal("Bo Ann");
  });

  it("are refused with what to write", () => {
    for (const [options, message] of [
      [{ boxes: [[0.5, 0.5, 0.2, 0.2]] }, 'Pass normalized: true, and boxFormat: "cxcywh"'],
      [{ boxes: [[20, 20, 5, 5]] }, 'pass boxFormat: "xywh"'],
      [{ boxes: [[1, 2, 3]] }, "rows of 4 numbers"],
      [{ boxes: tensor.zeros([10_001, 4]) }, "past the limit"],
      [{ boxes: [[1, 2, 3, 4]], labels: ["a", "b"] }, "labels has 2 entries, but there are 1 boxes"],
      [{ boxes: [[1, 2, 3, 4]], scores: [] }, "scores has 0 entries"],
      [{ labels: ["a"] }, "labels needs boxes or points or mask"],
      [{ mask: [[-3, 2.5]] }, "mask.gt(0)"],
      [{ mask: [[0, 3]], labels: ["a", "b"] }, "there are 4 classes"],
      [{ points: [[1, 2]], skeleton: [[0, 1]] }, "numbered 0 to 0"],
    ])
      expect(() => draw(options)).to.throw(message);
    expect(() => drawImage(draw({})["image/png"], { boxes: [] })).to.throw("tensor.fromImage(bytes)");
  });
});
