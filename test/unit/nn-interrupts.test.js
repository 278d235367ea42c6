import { setImmediate } from "node:timers/promises";
import { createContext, runInContext } from "node:vm";
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { connectInterrupts } from "#kernel/base/interrupts.js";
import { isTaping } from "#kernel/graph/tape.js";
import { autocastDType } from "#kernel/graph/precision.js";

/** Called at every change of a field or a table, and all through the work between. */
const STOPS = [
  [Reflect, "set"],
  [Map.prototype, "set"],
  [WeakMap.prototype, "set"],
];
const context = createContext({});

/** Ends `work` at a stop that is not shielded, running no `finally`, as the kernel does. Gives how many it passed. */
async function endAt(stop, work) {
  let [passed, shields] = [0, 0];
  const shield = (shielded) => {
    shields++;
    try {
      return shielded();
    } finally {
      shields--;
    }
  };
  connectInterrupts({ shield, signal: () => undefined });
  const originals = STOPS.map(([holder, name]) => holder[name]);
  STOPS.forEach(([holder, name], index) => {
    holder[name] = function (...args) {
      if (shields === 0 && passed++ === stop) for (process.kill(process.pid, "SIGINT"); ;);
      return originals[index].apply(this, args);
    };
  });
  try {
    runInContext("work()", Object.assign(context, { work }), { breakOnSigint: true });
  } catch (error) {
    if (error.code !== "ERR_SCRIPT_EXECUTION_INTERRUPTED") throw error;
  } finally {
    STOPS.forEach(([holder, name], index) => (holder[name] = originals[index]));
    connectInterrupts({ shield: (shielded) => shielded(), signal: () => undefined });
  }
  await setImmediate();
  return passed;
}

function setUp() {
  tensor.seed(1);
  const model = new nn.Sequential(new nn.Linear(2, 2), new nn.BatchNorm1d(2), new nn.Linear(2, 2));
  model[2].weight = model[0].weight;
  const x = tensor.rand([4, 2]);
  const [optimizer, scaler] = [new nn.Adam(model.parameters(), { lr: 0.1 }), new nn.GradScaler({ initialScale: 2 })];
  const gradientsOf = tensor.grad((net) => scaler.scale(nn.autocast("float32", () => net.forward(x).square().sum())));
  const snapshot = () => JSON.stringify([model.state(), optimizer.target, scaler.statistics]);
  return { model, optimizer, scaler, gradientsOf, snapshot };
}

/** Each gives the work to interrupt. */
const WORK = {
  "a step": ({ model, optimizer, scaler, gradientsOf }) => {
    scaler.step(optimizer, gradientsOf(model));
    const gradients = gradientsOf(model);
    return () => scaler.step(optimizer, gradients);
  },
  "a gradient": ({ model, gradientsOf }) => {
    return () => gradientsOf(model);
  },
  "a load": ({ model }) => {
    const ones = Object.entries(model.state()).map(([name, { shape }]) => [name, tensor.ones(shape)]);
    return () => model.load(Object.fromEntries(ones));
  },
};
const TRIES = 24;

describe("an interrupt", () => {
  for (const [name, prepare] of Object.entries(WORK)) {
    it(`leaves everything as it is before ${name}, or after`, async () => {
      // A further step shows the optimizer's moments and its count too.
      const outcome = async (stop) => {
        const run = setUp();
        const work = prepare(run);
        const before = run.model.parameters();
        const passed = stop === undefined ? 0 : await endAt(stop, work);
        expect(run.model[2].weight).to.equal(run.model[0].weight);
        expect([isTaping(), autocastDType.current]).to.deep.equal([false, undefined]);
        if (name === "a gradient") expect(run.model[0].weight).to.equal(before["0.weight"]);
        const state = run.snapshot();
        run.scaler.step(run.optimizer, run.gradientsOf(run.model));
        return { passed, state: state + run.snapshot() };
      };
      const before = await outcome(undefined);
      const after = await outcome(Infinity);
      expect(after.state).not.to.equal(before.state);
      const { passed } = after;
      const stops = Array.from({ length: TRIES }, (_, at) => [Math.floor((passed * at) / TRIES), passed - 1 - at]);
      for (const stop of new Set(stops.flat())) {
        expect((await outcome(stop)).state, `at stop ${stop}`).to.be.oneOf([before.state, after.state]);
      }
    });
  }
});
