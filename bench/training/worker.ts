// Trains one model for bench/training.ts. Each line of input is a request, and gets a line of output, as in peer.py.
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { metal, tensor } from "metalbook";
import { build, trainingStep, type Case } from "./models.js";

export type Mode = "plain" | "compiled";

export interface Request {
  readonly mode: Mode;
  readonly steps: number;
}

export interface Answer {
  /** For one step. */
  readonly ms: number;
  readonly loss: number;
  /** On a GPU, of these steps. On a CPU, the most that has been resident beyond the idle process. */
  readonly peakBytes: number;
}

const { device } = metal;
const { model, dtype } = JSON.parse(process.argv[2]) as Case;

/** Of this process and the device's host. */
function residentBytes(field: "VmRSS" | "VmHWM"): number {
  const children = readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").split(" ").filter(Boolean);
  return ["self", ...children].reduce((sum, pid) => {
    const [, kilobytes = 0] = new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8")) ?? [];
    return sum + 1024 * Number(kilobytes);
  }, 0);
}

tensor([1]).add(1).item();
const isCpu = device.backend === "cpu";
if (isCpu) writeFileSync("/proc/self/clear_refs", "5");
const idleBytes = isCpu ? residentBytes("VmRSS") : 0;
const { allocations } = device as unknown as { allocations: { peakBytes: number } };

const [network, x, y] = build(model);
const plain = trainingStep(network, dtype);
const steps = { plain, compiled: tensor.compile(plain) };

console.log("true");
for await (const line of createInterface(process.stdin)) {
  const request = JSON.parse(line) as Request;
  const step = steps[request.mode];
  device.synchronize();
  allocations.peakBytes = 0;
  const start = performance.now();
  for (let done = 1; done < request.steps; done++) step(x, y);
  const loss = step(x, y).item();
  device.synchronize();
  const ms = (performance.now() - start) / request.steps;
  const peakBytes = isCpu ? residentBytes("VmHWM") - idleBytes : allocations.peakBytes;
  console.log(JSON.stringify({ ms, loss, peakBytes } satisfies Answer));
}
