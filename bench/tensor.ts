// Tensors, networks and sampling beside PyTorch, on each device. METALBOOK_PYTHON names a Python that has torch,
// METALBOOK_DEVICE picks one device, and METALBOOK_BENCH is a pattern that picks rows.
import { spawn } from "node:child_process";
import { availableParallelism } from "node:os";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { metal, tensor, type Device } from "metalbook";
import { casesFor, type Case } from "./tensor/cases.js";

/** Long enough for V8 to optimise the calls. */
const WARM_UP_MS = 300;
const ROUNDS = 3;
const SAMPLES = 3;
/** A sample queues this much work, and then waits for it. */
const SAMPLE_MICROSECONDS = 10_000;
/** Each side's threads spin for a while after their work, and must not take a core from the other's. */
const SETTLE_MS = 15;

class Peer {
  readonly #process;
  readonly #lines;

  constructor(device: Device) {
    const script = fileURLToPath(new URL("../../bench/tensor/peer.py", import.meta.url));
    const threads = process.env.METALBOOK_THREADS ?? String(availableParallelism());
    const python = process.env.METALBOOK_PYTHON ?? "python3";
    this.#process = spawn(python, [script, device.backend, threads], { stdio: ["pipe", "pipe", "inherit"] });
    this.#lines = createInterface(this.#process.stdout)[Symbol.asyncIterator]();
  }

  async answer<T>(request?: object): Promise<T> {
    if (request) this.#process.stdin.write(`${JSON.stringify(request)}\n`);
    const { done, value } = await this.#lines.next();
    if (done) throw new Error("PyTorch stopped. METALBOOK_PYTHON should name a Python that has it.");
    return JSON.parse(value) as T;
  }

  close(): void {
    this.#process.stdin.end();
  }
}

const median = (samples: number[]): number => samples.toSorted((a, b) => a - b)[samples.length >> 1];
const callsFor = (microseconds: number): number => Math.ceil(SAMPLE_MICROSECONDS / microseconds);

/** The median microseconds of a call: ours, then PyTorch's. */
async function measure(device: Device, peer: Peer, { inputs, ours, theirs, reads }: Case): Promise<[number, number]> {
  const tensors = inputs.map(({ shape, dtype, scale = 1, order }) => {
    using normal = tensor.randn(shape, { dtype, device });
    using scaled = normal.mul(scale).evaluate();
    return scaled.transpose(order ?? [...shape.keys()]);
  });
  const time = (calls: number): number => {
    device.synchronize();
    const start = performance.now();
    for (let call = 0; call < calls; call++) {
      const result = ours(...tensors);
      if (reads) result.data();
      else result.evaluate();
      result.dispose();
    }
    device.synchronize();
    return ((performance.now() - start) * 1000) / calls;
  };
  time(2);
  for (const end = performance.now() + WARM_UP_MS; performance.now() < end;) time(callsFor(time(1)));
  const ourCalls = callsFor(time(callsFor(time(1))));
  const [first] = await peer.answer<number[]>({ inputs, code: theirs, samples: 1, calls: 2 });
  const [second] = await peer.answer<number[]>({ samples: 1, calls: callsFor(first) });

  const samples: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await setTimeout(SETTLE_MS);
    for (let sample = 0; sample < SAMPLES; sample++) samples[0].push(time(ourCalls));
    await setTimeout(SETTLE_MS);
    samples[1].push(...(await peer.answer<number[]>({ samples: SAMPLES, calls: callsFor(second) })));
  }
  for (const each of tensors) each.dispose();
  return [median(samples[0]), median(samples[1])];
}

export async function run(): Promise<void> {
  const wanted = new RegExp(process.env.METALBOOK_BENCH ?? "");
  for (const device of process.env.METALBOOK_DEVICE ? [metal.device] : metal.devices()) {
    const peer = new Peer(device);
    try {
      const version = await peer.answer<string | null>();
      console.log(`\n${device.name}: ${version ? `beside PyTorch ${version}` : "this PyTorch cannot use it"}`);
      if (!version) continue;
      const row = (name: string, ...cells: string[]): string =>
        name.padEnd(48) + cells.map((cell) => cell.padStart(14)).join("");
      console.log(row("", "Metalbook, µs", "PyTorch, µs", "times as fast"));
      for (const each of casesFor(device.backend !== "cpu").filter(({ name }) => wanted.test(name))) {
        const [ours, theirs] = await measure(device, peer, each);
        console.log(
          row(
            each.name,
            ...[ours, theirs].map((time) => String(Number(time.toPrecision(3)))),
            (theirs / ours).toFixed(2),
          ),
        );
      }
    } finally {
      peer.close();
    }
  }
}
