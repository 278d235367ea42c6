import { expect } from "chai";
import { metal, nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { hostsOf } from "../support/processes.js";

const MODES = { plain: (f) => f, compiled: tensor.compile };

onEveryDevice(
  (device) => {
    for (const [mode, wrap] of Object.entries(MODES)) {
      describe(`a ${mode} training step`, () => {
        it("changes no weight when a user's shader in it strays", () => {
          const source = `kernel void pick(device const float* x, device const int* at, device float* out) { out[0] = x[at[0]]; }`;
          const pick = metal.compile(source).kernel("pick");
          const layer = new nn.Linear(1, 1, { bias: false }).update({ weight: tensor([[0]]) });
          const optimizer = new nn.SGD(layer, { lr: 1, momentum: 0.5 });
          const step = wrap((at) => {
            const out = tensor.zeros(1);
            pick.dispatch({ x: tensor([-1, -2]), at, out }, { threads: 1 });
            optimizer.step(tensor.grad((net) => net.forward(out).sum())(layer));
          });
          const stepAt = (at) => step(tensor([at], { dtype: "int32" }));
          for (const at of [0, 0]) stepAt(at);
          expect(() => stepAt(1 << 20)).to.throw(/out of bounds|past the end/);
          stepAt(1);
          // The velocities are 1, 1.5 and 2.75.
          expect([layer.weight.item(), optimizer.steps]).to.deep.equal([5.25, 3]);
        });

        it("ends with the same bits when its host is killed on the way", () => {
          const train = (killsAt) => {
            tensor.seed(2);
            const model = new nn.Sequential(new nn.Linear(64, 64), nn.tanh, new nn.Linear(64, 64));
            const [optimizer, x] = [new nn.Adam(model), tensor.randn([64, 64])];
            const gradientsOf = tensor.grad((net) => net.forward(x).square().mean());
            const step = wrap(() => void optimizer.step(gradientsOf(model)));
            let kills = 0;
            for (let at = 0; at < 24; at++) {
              step();
              if (!killsAt.includes(at)) continue;
              process.kill(hostsOf(device()).at(-1), "SIGKILL");
              try {
                // A signal may take a while to arrive.
                for (const end = Date.now() + 10_000; Date.now() < end;) x.matmul(x).data();
              } catch (error) {
                expect(error.message).to.include("was killed");
                kills++;
              }
            }
            expect(kills).to.equal(killsAt.length);
            return Object.values(model.state()).map((t) => t.data());
          };
          expect(train([15])).to.deep.equal(train([]));
        });
      });
    }
  },
  ["cpu", "cuda"],
);
