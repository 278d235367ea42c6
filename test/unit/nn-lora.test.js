// test/interop/peft.test.js compares training, and the files, with PEFT's.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { useNotebookFolder } from "../support/notebooks.js";
import { expectClose, rejection } from "../support/tensors.js";

class Net extends nn.Module {
  blocks = [0, 1].map(() => ({ q_proj: new nn.Linear(2, 2), v_proj: new nn.Linear(2, 2) }));
  lm_head = new nn.Linear(2, 2);

  forward(x) {
    for (const { q_proj, v_proj } of this.blocks) x = v_proj.forward(q_proj.forward(x));
    return this.lm_head.forward(x);
  }
}

describe("nn.lora", () => {
  const folder = useNotebookFolder();
  const x = tensor([
    [1, 2],
    [3, 4],
  ]);
  const adaptedBy = (targets) =>
    Object.keys(nn.lora(new Net(), { rank: 2, targets }).parameters()).flatMap(
      (name) => /^(.*)\.lora_A/.exec(name)?.[1] ?? [],
    );
  const outputOf = (model) => [...model.forward(x).data()];

  /** Its weight is the identity, and B × A is [[1, 2], [0, 0]]. */
  function known(options) {
    const layer = new nn.Linear(2, 2, { bias: false }).load({ weight: tensor.eye(2) });
    const model = nn.lora(new nn.Sequential(layer), { rank: 2, ...options });
    return model.update({
      "0.lora_A.weight": x,
      "0.lora_B.weight": tensor([
        [1, 0],
        [0, 0],
      ]),
    });
  }

  it("trains only the adapters, and changes no result or name", () => {
    const model = new Net();
    const [before, names] = [outputOf(model), Object.keys(model.state())];
    nn.lora(model, { rank: 2 });
    expect(outputOf(model)).to.deep.equal(before);
    expect(Object.keys(model.state()).filter((name) => !(name in model.parameters()))).to.deep.equal(names);
    expect(Object.keys(model.parameters())).to.have.length(8);
    expect(Object.keys(nn.removeLora(model).parameters())).to.deep.equal(names);
  });

  it("finds targets at any depth", () => {
    expect(adaptedBy(["q_proj", "lm_head"])).to.deep.equal(["blocks.0.q_proj", "blocks.1.q_proj", "lm_head"]);
    expect(adaptedBy("blocks.1")).to.deep.equal(["blocks.1.q_proj", "blocks.1.v_proj"]);
    expect(adaptedBy(/0\.v/)).to.deep.equal(["blocks.0.v_proj"]);
    expect(() => adaptedBy(["q_proj", "k_proj"])).to.throw("'k_proj' matches none of the linear layers");
    expect(() => nn.lora(known())).to.throw("'0' has an adapter already");
  });

  it("adds alpha / rank × B × A, and merges it", () => {
    const model = known({ alpha: 6 });
    expect(outputOf(model)).to.deep.equal([16, 2, 36, 4]);
    expect(nn.mergeLora(model).parameters()["0.weight"].toArray()).to.deep.equal([
      [4, 6],
      [0, 1],
    ]);
    expect(outputOf(model)).to.deep.equal([16, 2, 36, 4]);
    expect(() => nn.mergeLora(model)).to.throw("has no adapters");
  });

  it("drops an adapter's input only while training", () => {
    const model = known({ dropout: 0.999999 });
    expect([outputOf(model), outputOf(model.eval())]).to.deep.equal([
      [1, 2, 3, 4],
      [6, 2, 14, 4],
    ]);
  });

  it("is noticed by a function that was compiled before", async () => {
    const model = known();
    await nn.saveLora(folder(), model);
    const compiled = tensor.compile(() => model.forward(x));
    const first = () => (compiled(), compiled().data()[0]);
    nn.removeLora(model);
    expect(first()).to.equal(1);
    await nn.loadLora(folder(), model);
    expect(first()).to.equal(6);
    nn.removeLora(model);
    expect(first()).to.equal(1);
  });

  it("saves mixed ranks and whatever else is trained, and loads them over other adapters", async () => {
    const [model, other] = [new Net(), new Net()];
    nn.lora(other.load(model.state()), { rank: 2 });
    nn.lora(model, { rank: 2, alpha: 3, targets: "0.q_proj" });
    nn.lora(model, { rank: 1, alpha: 5, targets: "1.v_proj" }).unfreeze(["lm_head", "blocks.0.q_proj.bias"]);
    model.update(
      Object.fromEntries(Object.entries(model.parameters()).map(([name, t]) => [name, tensor.ones(t.shape)])),
    );
    await nn.saveLora(folder(), model);
    await nn.loadLora(folder(), other);
    expect(Object.keys(other.parameters())).to.deep.equal(Object.keys(model.parameters()));
    expectClose(outputOf(other), outputOf(model), 0);
  });

  it("refuses adapters that it would get wrong, and changes nothing", async () => {
    await nn.saveLora(folder(), known());
    const wide = new nn.Sequential(new nn.Linear(3, 2));
    expect(await rejection(nn.loadLora(folder(), wide))).to.include("made for another model");
    expect(await rejection(nn.loadLora(folder(), new Net()))).to.include(
      "Net has no linear layer for '0.lora_A.weight'",
    );
    expect(Object.keys(wide.parameters())).to.deep.equal(["0.weight", "0.bias"]);
    const path = join(folder(), "adapter_config.json");
    const config = JSON.parse(readFileSync(path, "utf8"));
    for (const [field, value] of Object.entries({ use_dora: true, peft_type: "IA3", init_lora_weights: "pissa" })) {
      writeFileSync(path, JSON.stringify({ ...config, [field]: value }));
      expect(await rejection(nn.loadLora(folder(), known()))).to.include(field);
    }
  });
});

describe("nn.nextTokenLoss", () => {
  it("counts each token that follows a real one, past the prompt", () => {
    // The next token's probability is 1/4 if it is 0, and 3/4 if it is 1.
    const logits = tensor([0, Math.log(3)]).broadcastTo([2, 4, 2]);
    const ids = [
      [1, 0, 1, 0],
      [0, 1, 0, 1],
    ];
    const mask = [
      [1, 1, 1, 0],
      [0, 1, 1, 1],
    ];
    const [zero, one] = [Math.log(4), Math.log(4 / 3)];
    const losses = (options) => nn.nextTokenLoss(logits, ids, { reduction: "none", ...options }).data();
    expectClose(losses({ mask }), [zero, one, 0, 0, zero, one]);
    expectClose(losses({ mask, promptLength: [0, 2] }), [zero, one, 0, 0, 0, one]);
    expectClose(nn.nextTokenLoss(logits, ids, { mask, promptLength: [0, 2] }).data(), [(zero + 2 * one) / 3]);
    expect(() => nn.nextTokenLoss(logits, ids[0])).to.throw("need ids of [2, 4], not [4]");
  });
});
