// A seeded run with all that a checkpoint has to carry. As a program, it resumes from a file and prints its outcome.
import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { nn, tensor } from "metalbook";

export class Net extends nn.Module {
  first = new nn.Linear(4, 4);
  norm = new nn.BatchNorm1d(4);
  drop = new nn.Dropout(0.25);
  half = new nn.Linear(4, 4, { dtype: "float16" });
  last = new nn.Linear(4, 4);

  constructor() {
    super();
    this.last.weight = this.first.weight;
  }

  forward(x) {
    const hidden = this.drop.forward(this.norm.forward(this.first.forward(x)));
    return this.last.forward(this.half.forward(hidden.astype("float16")).astype("float32"));
  }
}

/** The scale overflows at first, and again after it has grown. */
export function setUp(seed) {
  tensor.seed(seed);
  const model = new Net();
  const optimizer = new nn.AdamW(model, {
    lr: nn.cosineSchedule({ peak: 0.05, warmup: 2, steps: 20 }),
    weightDecay: (name, t) => (t.shape.length > 1 ? 0.1 : 0),
  });
  const scaler = new nn.GradScaler({ initialScale: 2 ** 18, growthInterval: 3 });
  const gradientsOf = tensor.grad((net, x) => scaler.scale(nn.mseLoss(net.forward(x), x)));
  const step = () => scaler.step(optimizer, gradientsOf(model, tensor.randn([8, 4])), { maxNorm: 1 });
  return { parts: { model, optimizer, scaler }, step };
}

export function outcomeOf({ model, optimizer, scaler }) {
  const hash = createHash("sha256");
  for (const each of [...Object.values(model.state()), ...Object.values(optimizer.state())]) hash.update(each.data());
  return { bits: hash.digest("hex"), ...scaler.statistics, lr: optimizer.lr };
}

export const STEPS = 20;
export const RESUMABLE = fileURLToPath(import.meta.url);

if (process.argv[1] === RESUMABLE) {
  const { parts, step } = setUp(99);
  for (let { done } = await nn.loadCheckpoint(process.argv[2], parts); done < STEPS; done++) step();
  console.log(JSON.stringify(outcomeOf(parts)));
}
