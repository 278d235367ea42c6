import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

const SET_UP = `
class Net extends nn.Module {
  first = new nn.Linear(1, 1, { bias: false });
  #others = new Map(Array.from({ length: 50 }, (_, at) => [at, new nn.Linear(1, 1, { bias: false })]));
  constructor() {
    super();
    this.first.weight = tensor([[0]]);
    for (const layer of this.#others.values()) layer.weight = this.first.weight;
  }
  forward(x) { return this.#others.get(49).forward(x); }
}
const model = new Net();
const optimizer = new nn.SGD(model.parameters(), { lr: 1 });
const scaler = new nn.GradScaler({ initialScale: 1, growthInterval: 2 ** 30 });
const gradientsOf = tensor.grad((net) => scaler.scale(net.forward([-1]).sum()));
const train = () => scaler.step(optimizer, gradientsOf(model));
const compiled = tensor.compile(train);
train();`;

describe("training in a cell", () => {
  const kernel = useKernel();

  it("is stopped between steps by an interrupt, plain or compiled", async () => {
    await kernel().evaluate(SET_UP);
    for (let round = 0; round < 20; round++) {
      const cell = kernel().begin(`console.log("started"); for (;;) ${round % 2 ? "compiled" : "train"}()`);
      await cell.until(() => cell.stdout);
      await kernel().interrupt();
      expect((await cell.done()).reply.ename, cell.traceback).to.equal("Interrupted");
      // Each step adds 1 to the weight.
      const facts = `[new Set(Object.values(model.state())).size, model.first.weight === optimizer.target["first.weight"],
        model.first.weight.item() - scaler.statistics.steps, Object.keys(model.state()).length].join()`;
      expect(await kernel().evaluate(facts)).to.equal("'1,true,0,51'");
    }
  });

  it("edits nothing once an inspection has been interrupted, busy or waiting", async () => {
    await kernel().evaluate("const negate = new nn.Sequential(new nn.Sequential((x) => x.neg())), one = tensor([1]);");
    for (const wait of ["", "await 0;", "await new Promise(() => {});"]) {
      const run = `async () => { console.log("started"); ${wait} for (;;) negate.forward(one); }`;
      const cell = kernel().begin(`await nn.inspect(negate, ${run}, { keep: [], edit: { 0: () => one } })`);
      await cell.until(() => cell.stdout);
      await kernel().interrupt();
      expect((await cell.done()).reply.ename, cell.traceback).to.equal("Interrupted");
      expect(await kernel().evaluate("negate.forward(one).item()")).to.equal("-1");
    }
  });
});
