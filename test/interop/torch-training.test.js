import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { python, useNotebookFolder } from "../support/notebooks.js";
import { setUp } from "../support/resumable.js";
import { expectClose } from "../support/tensors.js";

const STEPS = 31;
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

describe("training, beside PyTorch and transformers", function () {
  this.timeout(300_000);
  const inFolder = useNotebookFolder();

  it("follows their schedules", () => {
    const [peak, warmup, steps] = [0.5, 4, 30];
    const pairs = [
      [nn.cosineSchedule({ peak, warmup, steps }), "hf.get_cosine_schedule_with_warmup(o, 4, 30)"],
      [
        nn.cosineSchedule({ peak, warmup, steps, end: 0.1 }),
        "hf.get_cosine_with_min_lr_schedule_with_warmup(o, 4, 30, min_lr=0.1)",
      ],
      [nn.cosineSchedule({ peak, steps, end: 0.1 }), "pt.CosineAnnealingLR(o, 30, eta_min=0.1)"],
      [nn.linearSchedule({ peak, warmup, steps }), "hf.get_linear_schedule_with_warmup(o, 4, 30)"],
      [nn.linearSchedule({ peak, steps: 20, end: 0.1 }), "pt.LinearLR(o, 1.0, 0.2, 20)"],
      [nn.constantSchedule({ peak, warmup }), "hf.get_constant_schedule_with_warmup(o, 4)"],
      [nn.inverseSqrtSchedule({ peak, warmup }), "hf.get_inverse_sqrt_schedule(o, 4)"],
      [nn.stepSchedule({ peak, factor: 0.5, every: 7 }), "pt.StepLR(o, 7, 0.5)"],
      [nn.stepSchedule({ peak, factor: 0.9 }), "pt.ExponentialLR(o, 0.9)"],
    ];
    const theirs = python(
      `import json, torch, torch.optim.lr_scheduler as pt, transformers.optimization as hf
def rates(make):
    o = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=${peak})
    schedule = make(o)
    for _ in range(${STEPS}):
        yield o.param_groups[0]["lr"]
        o.step()
        schedule.step()
print(json.dumps([list(rates(make)) for make in [${pairs.map(([, code]) => `lambda o: ${code}`)}]]))`,
      inFolder(),
    );
    pairs.forEach(([schedule], at) => expectClose(times(STEPS, schedule), theirs[at], 1e-12));
  });

  it("has their weights and moments, with a schedule, two decays, clipping and a layer that is frozen at first", async () => {
    tensor.seed(1);
    const model = new nn.Sequential(new nn.Linear(5, 7), nn.tanh, new nn.Linear(7, 5)).freeze("0");
    const x = tensor.randn([9, 5]);
    await tensor.save(inFolder("start.safetensors"), { ...model.state(), x });
    const optimizer = new nn.AdamW(model, {
      lr: nn.cosineSchedule({ peak: 0.05, warmup: 3, steps: 12 }),
      weightDecay: (name) => (name.endsWith("bias") ? 0 : 0.3),
    });
    const gradientsOf = tensor.grad((net) => nn.mseLoss(net.forward(x), x));
    for (let step = 0; step < 10; step++) {
      if (step === 4) model.unfreeze();
      optimizer.step(nn.clipGradNorm(gradientsOf(model), 0.2));
    }
    const theirs = python(
      `import json, torch, transformers.optimization as hf
from safetensors.torch import load_file
start = load_file("start.safetensors")
x = start.pop("x")
model = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 5))
model.load_state_dict(start)
named = dict(model.named_parameters())
o = torch.optim.AdamW([{"params": [p], "weight_decay": 0 if "bias" in name else 0.3} for name, p in named.items()], lr=0.05)
schedule = hf.get_cosine_schedule_with_warmup(o, 3, 12)
for step in range(10):
    model[0].requires_grad_(step >= 4)
    o.zero_grad()
    torch.nn.functional.mse_loss(model(x), x).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.2)
    o.step()
    schedule.step()
keys = {"step": "step", "expAvg": "exp_avg", "expAvgSq": "exp_avg_sq"}
found = named | {f"{name}.{ours}": o.state[p][key] for name, p in named.items() for ours, key in keys.items()}
print(json.dumps({name: t.flatten().tolist() for name, t in found.items()}))`,
      inFolder(),
    );
    const { steps, ...ours } = { ...model.state(), ...optimizer.state() };
    expect([steps.item(), Object.keys(ours).toSorted()]).to.deep.equal([10, Object.keys(theirs).toSorted()]);
    for (const [name, expected] of Object.entries(theirs)) {
      const largest = Math.max(...expected.map(Math.abs));
      const scaled = (list) => Array.from(list, (number) => Number(number) / largest);
      expectClose(scaled(ours[name].data()), scaled(expected), 1e-4);
    }
  });

  it("writes a checkpoint that safetensors reads, and reads one that safetensors has written again", async () => {
    const { parts, step } = setUp(1);
    times(6, step);
    await nn.saveCheckpoint(inFolder("run.safetensors"), { ...parts, step: 6 });
    const { tensors, metadata } = python(
      `import json
from safetensors import safe_open
from safetensors.numpy import save_file
with safe_open("run.safetensors", "numpy") as file:
    tensors, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()
save_file(tensors, "again.safetensors", metadata)
print(json.dumps({"tensors": {name: t.tolist() for name, t in tensors.items()}, "metadata": metadata}))`,
      inFolder(),
    );
    const contentsOf = (run) =>
      Object.fromEntries(
        ["model", "optimizer"].flatMap((part) =>
          Object.entries(run[part].state()).map(([name, each]) => [`${part}.${name}`, each.toArray()]),
        ),
      );
    expect(tensors).to.deep.equal(contentsOf(parts));
    expect([metadata["metalbook.checkpoint"], JSON.parse(metadata["metalbook.contents"]).entries.step]).to.deep.equal([
      "1",
      6,
    ]);
    const fresh = setUp(2).parts;
    await nn.loadCheckpoint(inFolder("again.safetensors"), fresh);
    expect(contentsOf(fresh)).to.deep.equal(tensors);
  });
});
