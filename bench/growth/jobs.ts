// Programs whose work is proportional to a count.
import { nn, tensor, type Tensor } from "metalbook";

export interface Job {
  /** The smaller of the two counts. */
  readonly count: number;
  /** Gives a tensor that depends on all of the work. */
  run(count: number): Tensor;
}

const WIDTH = 64;

const times = <Item>(count: number, make: (at: number) => Item): Item[] =>
  Array.from({ length: count }, (_, at) => make(at));
const table = (count: number): Tensor => tensor.rand([count, WIDTH], { seed: 1 }).evaluate();

function fold(count: number, first: Tensor, step: (state: Tensor, at: number) => Tensor): Tensor {
  let state = first;
  for (let at = 0; at < count; at++) state = step(state, at);
  return state;
}

/** Each takes a table with a row for each step, and is timed with and without its gradient. */
const ON_A_TABLE: Record<string, (x: Tensor, count: number) => Tensor> = {
  "split and concat": (x, count) => tensor.concat(x.split(count).map((part) => part.mul(2))),
  "stack of rows": (x, count) => tensor.stack(times(count, (at) => x.slice(at).tanh())),
  "sum of rows": (x, count) => fold(count, x.slice(0), (total, at) => total.add(x.slice(at))),
  "sum of overlapping windows": (x, count) =>
    fold(count - 4, x.slice([0, 4]), (total, at) => total.add(x.slice([at, at + 4]))),
  "one row, used at each step": (x, count) => fold(count, x.slice(1), (state) => state.mul(x.slice(0))),
  "gather of one row": (x, count) => fold(count, x.slice([0, 1]), (total, at) => total.add(x.gather([at]))),
  "gather by indices on the device": (x, count) => {
    const order = x.sum(1).argsort();
    return fold(count, x.slice(0), (total, at) => total.add(x.gather(order.slice(at))));
  },
  "chain of elementwise steps": (x, count) => fold(count, x.slice(0), (state) => state.mul(0.9).sin()),
  "unrolled recurrence": (x, count) => {
    const weight = x.slice([0, WIDTH]).div(WIDTH);
    return fold(count, x.slice([0, 1]), (state, at) => state.matmul(weight).add(x.slice(at)).tanh());
  },
  "sliceUpdate by rows": (x, count) => fold(count, tensor.zeros(x.shape), (y, at) => y.sliceUpdate(x.slice(at), at)),
  "sliceUpdate by columns": (x, count) =>
    fold(count, tensor.zeros([WIDTH, count]), (y, at) => y.sliceUpdate(x.slice(at), null, at)),
  "sliceUpdate by elements": (x, count) => fold(count, x, (y, at) => y.sliceUpdate(at, at, at % WIDTH)),
  "sliceUpdate from the last row": (x, count) =>
    fold(count - 1, x, (y, at) =>
      y.sliceUpdate(
        y
          .slice(at)
          .mul(y.slice(at + 1))
          .cos(),
        at + 1,
      ),
    ),
  "swaps of rows": (x, count) =>
    fold(count - 1, x, (y, at) => y.sliceUpdate(y.slice(at + 1), at).sliceUpdate(y.slice(at), at + 1)),
  "scatter of one row": (x, count) => fold(count, x, (y, at) => y.scatter([at], x.slice(0))),
  "scatter that adds": (x, count) => fold(count, x, (y, at) => y.scatter([at], x.slice(0), 0, { add: true })),
  "putAlongAxis of one row": (x, count) => fold(count, x, (y, at) => y.putAlongAxis([[at]], x.slice([0, 1]), 0)),
  "growth by concat": (x, count) =>
    fold(count, x.slice([0, 1]), (rows, at) => tensor.concat([rows, x.slice([at, at + 1])])),
  "growth from the last row": (x, count) =>
    fold(count, x.slice([0, 1]), (rows, at) => tensor.concat([rows, rows.slice([-1]).add(x.slice(at)).cos()])),
  "growth by concat of 32 rows": (x, count) =>
    fold(count, x.slice([0, 32]), (y) => tensor.concat([y, x.slice([0, 32])])),
};

function training(count: number, wrap = (step: (x: Tensor) => Tensor) => step): Tensor {
  const model = new nn.Sequential(...times(count, () => new nn.Linear(4, 4)));
  const [optimizer, x] = [new nn.Adam(model), tensor.ones([2, 4])];
  const lossAndGradients = tensor.valueAndGrad((own: typeof model, batch: Tensor) =>
    own.forward(batch).square().mean(),
  );
  const train = wrap((batch) => {
    const [loss, gradients] = lossAndGradients(model, batch);
    optimizer.step(gradients);
    return loss;
  });
  return fold(4, x, () => train(x));
}

function replays(count: number): Tensor {
  const fill = tensor.compile((x: Tensor) => ON_A_TABLE["sliceUpdate from the last row"](x, count));
  return fold(4, table(count), (x) => fill(x));
}

export const JOBS: Record<string, Job> = {
  ...Object.fromEntries(
    Object.entries(ON_A_TABLE).flatMap(([name, work]): [string, Job][] => [
      [name, { count: 1000, run: (count) => work(table(count), count) }],
      [
        `${name}, gradient`,
        { count: 400, run: (count) => tensor.grad((x: Tensor) => work(x, count).square().sum())(table(count)) },
      ],
    ]),
  ),
  "compiled updates": { count: 200, run: replays },
  "Adam on many layers": { count: 200, run: training },
  "compiled steps on many layers": { count: 100, run: (count) => training(count, tensor.compile) },
  "gradient of many tensors": {
    count: 400,
    run: (count) =>
      tensor.stack(tensor.grad((rows: Tensor[]) => tensor.stack(rows).square().sum())(table(count).split(count))),
  },
  "gradient that reads at each step": {
    count: 200,
    run(count) {
      const order = table(count).sum(1).argsort();
      const step = (x: Tensor, total: Tensor, at: number): Tensor =>
        total.add(x.gather(order.slice(at))).mul(total.max().item() > 9 ? 0.5 : 1);
      return tensor.grad((x: Tensor) => fold(count, x.slice(0), (total, at) => step(x, total, at)).sum())(table(count));
    },
  },
  "updates that are each read": {
    count: 1000,
    run: (count) => fold(count - 1, table(count), (y, at) => y.sliceUpdate(y.slice(at, 0).item(), at + 1)),
  },
  "LSTM on a long sequence, gradient": {
    count: 200,
    run(count) {
      const layer = new nn.LSTM(WIDTH, 8);
      return tensor.grad((x: Tensor) => layer.forward(x)[0].sum())(table(count).expandDims(0));
    },
  },
  "many live tensors": { count: 5000, run: (count) => tensor.stack(times(count, (at) => tensor([at, 1]))) },
  "einsum of many operands": {
    count: 6,
    run: (count) => tensor.einsum(`${times(count, () => "ij").join()}->i`, ...times(count, () => table(2))),
  },
};
