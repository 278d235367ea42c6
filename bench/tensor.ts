// Tensors, networks and sampling beside PyTorch, on each device. METALBOOK_PYTHON names a Python that has torch,
// METALBOOK_DEVICE picks one device, and METALBOOK_BENCH is a pattern that picks rows.
import { setTimeout } from "node:timers/promises";
import { metal, tensor, type Device } from "metalbook";
import { LineProcess, median, threads } from "./support/line-process.js";
import { casesFor, type Case } from "./tensor/cases.js";

/** Long enough for V8 to optimise the calls. */
const WARM_UP_MS = 300;
const ROUNDS = 3;
const SAMPLES = 3;
/** A sample queues this much work, and then waits for it. */
const SAMPLE_MICROSECONDS = 10_000;
/** Each side's threads spin for a while after their work, and must not take a core from the other's. */
const SETTLE_MS = 15;

const callsFor = (microseconds: number): number => Math.ceil(SAMPLE_MICROSECONDS / microseconds);

/** The median microseconds of a call: ours, then PyTorch's. */
async function measure(
  device: Device,
  peer: LineProcess,
  { inputs, ours, theirs, reads }: Case,
): Promise<[number, number]> {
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
    const peer = LineProcess.python("tensor/peer.py", [device.backend, threads]);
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
