import { expect } from "chai";
import { foldRepeats } from "#kernel/coreml/structure.js";
import { draw } from "#kernel/display/views/draw.js";
import { useModels } from "../support/coreml.js";

describe("a Core ML model's card", () => {
  const { program } = useModels();
  const ROW = "tensor<fp16, [2]>";

  it("folds the runs that repeat, and loses nothing", () => {
    const spell = (entries) => entries.map((each) => each.type ?? `${each.times}(${spell(each.parts)})`).join("");
    const fold = (text) => spell(foldRepeats([...text].map((type) => ({ type, name: "" }))));
    expect(["", "abab", "aaaa", "xabcabcabcy", "abcabcabcdede", "abcabcxdededede"].map(fold)).to.deep.equal([
      "",
      "abab",
      "4(a)",
      "x3(abc)y",
      "3(abc)dede",
      "2(abc)x4(de)",
    ]);
  });

  it("shows repeated blocks once, and labels as text", async () => {
    const types = [...Array(12).fill(["relu", "square", "tanh"]).flat(), "softmax"];
    const body = types.map((type, at) => `${ROW} v${at + 1} = ${type}(x = v${at});`).join("\n");
    const classify = `string label, dict<string, fp64> chances = classify(probabilities = v37, classes = list<string, 2>(["cat", "<img src=x>"]));`;
    const model = await program(`${ROW} v0`, body + classify, "label");
    expect(model.labels).to.deep.equal(["cat", "<img src=x>"]);
    const card = draw(model);
    expect(card["text/plain"]).to.include("12 × (relu, square, tanh)").and.include("2 labels");
    expect(card["text/html"])
      .to.include("12 ×")
      .and.include("cat")
      .and.include("v3<")
      .and.not.match(/v4<|<img/);
  });

  it("has a diagnosis that charts the error and names the fault", async () => {
    const model = await program(`${ROW} x`, `${ROW} y = square(x = x);`, "y");
    const [bad, good] = [300.5, 1.1].map((x) => draw(model.diagnose({ x: [x, 1] }))["text/html"]);
    expect(bad).to.include("1 finding").and.include("The square that makes").and.include("<img");
    expect(good).to.include(">ok<").and.include("<img");
  });
});
