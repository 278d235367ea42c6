import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

describe("a compiled function and a notebook's variables", () => {
  const kernel = useKernel();
  const evaluate = async (...cells) => JSON.parse((await kernel().evaluate(...cells)).slice(1, -1));
  const json = (code) => `JSON.stringify(${code})`;

  it("follows a tensor that is replaced, with no new trace", async () => {
    const outcome = await evaluate(
      `let w = tensor([1, 2]), traces = 0; const data = { xs: [tensor([1, 1])] };
       const helper = () => w.mul(data.xs[0]);
       const f = tensor.compile(() => (traces++, helper().sum()));
       const seen = [f()];
       w = tensor([3, 4]); seen.push(f());
       data.xs[0] = tensor([2, 2]); seen.push(f());`,
      "const w = tensor([10, 20])",
      json("[...seen, f(), traces]"),
    );
    expect(outcome).to.eql([3, 7, 14, 60, 1]);
  });

  it("assigns tensors to variables and records in each replay", async () => {
    const outcome = await evaluate(
      `let w = tensor(8), last, traces = 0; const totals = { sum: tensor(0) };
       const f = tensor.compile(() => {
         traces++;
         last = w.mul(2);
         w = w.sub(last.mul(0.25));
         totals.sum = totals.sum.add(w);
       });
       for (let at = 0; at < 5; at++) f();`,
      json("[w, last, totals.sum, traces]"),
    );
    expect(outcome).to.eql([0.25, 1, 7.75, 1]);
  });

  it("traces again for another number, function, shape, setting or model", async () => {
    const outcome = await evaluate(
      `const layerOf = (w) => new nn.Linear(1, 1, { bias: false }).update({ weight: tensor([[w]]) });
       let scale = 1, like = tensor.zeros([1]), model = layerOf(1);
       const config = { loss: { offset: 0 } };
       function finish(t) { return t; }
       const f = tensor.compile((x) => finish(model.forward(x).mul(scale * like.size).add(config.loss.offset)).sum());
       const seen = [], call = () => seen.push(f(tensor([1])));
       call();
       scale = 2; call();
       like = tensor.zeros([3]); call();
       config.loss.offset = 1; call();`,
      "const model = layerOf(10); call();",
      "function finish(t) { return t.neg(); }; call();",
      json("seen"),
    );
    expect(outcome).to.eql([1, 2, 6, 7, 61, -61]);
  });

  it("is not traced again for what it does not read", async () => {
    const outcome = await evaluate(
      `let x, traces = 0; const run = { w: tensor(2), step: 0, losses: [] };
       const show = () => x;
       const f = tensor.compile((x) => (traces++, x.mul(run.w)));
       for (; run.step < 4; run.step++) run.losses.push(f((x = tensor(run.step))).item());`,
      json("[run.losses, traces]"),
    );
    expect(outcome).to.eql([[0, 2, 4, 6], 1]);
  });

  it("runs plainly, and says so, if it uses a number that it changes", async () => {
    const cell = await kernel().execute(
      `let count = 0; const f = tensor.compile(() => (count++, tensor(1).mul(count)));
       const seen = [f(), f(), f(), f()];`,
    );
    expect(cell.stderr).to.match(/runs plainly, because it changes count/);
    expect(await evaluate(json("seen"))).to.eql([1, 2, 3, 4]);
  });

  it("leaves the variables as they were after an interrupt within a trace", async () => {
    await kernel().evaluate("let rate = 1; const config = { size: 1 };");
    const cell = kernel().begin(
      `tensor.compile(() => { rate = config.size = 2; console.log("started"); for (;;); })()`,
    );
    await cell.until(() => cell.stdout);
    await kernel().interrupt();
    expect((await cell.done()).reply.ename).to.equal("Interrupted");
    const fields = `[[globalThis, "rate"], [config, "size"]].map((at) => Object.getOwnPropertyDescriptor(...at))`;
    expect(await evaluate(json(fields))).to.eql([
      { value: 2, writable: true, enumerable: false, configurable: true },
      { value: 2, writable: true, enumerable: true, configurable: true },
    ]);
  });
});
