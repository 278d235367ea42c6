// Factorisations and FFTs of float32 data, beside NumPy on the same cores. METALBOOK_PYTHON names a Python that has it.
import { setTimeout } from "node:timers/promises";
import { metal, tensor, type Tensor } from "metalbook";
import { LineProcess, median, threads } from "./support/line-process.js";

const ROUNDS = 3;
const SAMPLES = 3;
/** OpenBLAS's threads spin for a while after their work, and must not take a core from ours. */
const SETTLE_MS = 200;

interface Row {
  readonly name: string;
  readonly shapes: readonly number[][];
  ours(a: Tensor, b: Tensor): Tensor;
  readonly theirs: string;
}

const { fft, linalg } = tensor;
const centred = (a: Tensor): Tensor => a.sub(a.mean(0));
const scatterOf = (a: Tensor): Tensor => a.transpose().matmul(a);

const ROWS: readonly Row[] = [
  {
    name: "PCA of 10,000 × 384, by svd",
    shapes: [[10_000, 384]],
    ours: (a) => linalg.svd(centred(a)).u,
    theirs: "np.linalg.svd(a - a.mean(0), full_matrices=False)",
  },
  {
    name: "PCA of 10,000 × 384, by eigh",
    shapes: [[10_000, 384]],
    ours: (a) => linalg.eigh(scatterOf(centred(a))).vectors,
    theirs: "c = a - a.mean(0); np.linalg.eigh(c.T @ c)",
  },
  {
    name: "Least squares of 100,000 × 20",
    shapes: [[100_000, 20], [100_000]],
    ours: (a, b) => linalg.lstsq(a, b),
    theirs: "np.linalg.lstsq(a, b)",
  },
  {
    name: "1,000 FFTs of 4,096, complex",
    shapes: [[1000, 4096]],
    ours: (_, z) => fft.fft(z),
    theirs: "np.fft.fft(z)",
  },
  { name: "1,000 FFTs of 4,096, real", shapes: [[1000, 4096]], ours: (a) => fft.rfft(a), theirs: "np.fft.rfft(a)" },
];

export async function run(): Promise<void> {
  const { device } = metal;
  const peer = LineProcess.python("numerics/peer.py", [], { OPENBLAS_NUM_THREADS: threads });
  const line = (name: string, ...cells: string[]): string =>
    name.padEnd(36) + cells.map((cell) => cell.padStart(15)).join("");
  try {
    console.log(`${device.name}: beside NumPy ${await peer.answer<string>()}`);
    console.log(line("", "Metalbook, ms", "NumPy, ms", "times as fast"));
    for (const { name, shapes, ours, theirs } of ROWS) {
      const [a, b = tensor.complex(a, a.flip()).evaluate()] = shapes.map((shape) => tensor.randn(shape));
      const time = (): number => {
        const start = performance.now();
        ours(a, b).evaluate();
        device.synchronize();
        return performance.now() - start;
      };
      time();
      const samples: [number[], number[]] = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        await setTimeout(SETTLE_MS);
        samples[0].push(...Array.from({ length: SAMPLES }, time));
        samples[1].push(...(await peer.answer<number[]>({ shapes, code: theirs, samples: SAMPLES })));
      }
      const [own, other] = samples.map(median);
      console.log(line(name, own.toPrecision(3), other.toPrecision(3), (other / own).toFixed(2)));
    }
  } finally {
    peer.close();
  }
}
