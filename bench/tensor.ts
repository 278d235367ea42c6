// Every operation and its gradient beside eager PyTorch, on each device. docs/tensors-speed.md has the method.
import { mkdtempSync, rmSync } from "node:fs";
import { randomInt } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { metal, tensor, type Device } from "metalbook";
import { LineProcess, threads } from "./support/line-process.js";
import { Pools } from "./tensor/inputs.js";
import { callFor, measure, warmUp, type Timing } from "./tensor/measure.js";
import { describe, FAMILIES, rowsFor, type Row } from "./tensor/rows.js";

type Timed = Omit<Row, "ours" | "theirs"> & Timing & { readonly name: string };

/** Past this, PyTorch usually lacks a kernel for the processor. A second mean counts no row for more. */
const MOST_COUNTED = 10;
const SLOW = { ratio: 0.7, microseconds: 20 };

const ratioOf = ({ ours, theirs }: Timing): number => theirs / ours;
const isSlow = (row: Timing): boolean => ratioOf(row) < SLOW.ratio && row.ours > SLOW.microseconds;
const line = (name: string, ...cells: string[]): string =>
  `${cells.map((cell) => cell.padStart(14)).join("")}  ${name}`;

function summary(name: string, rows: readonly Timed[]): void {
  if (rows.length === 0) return;
  const meanUpTo = (most: number): string => {
    const logs = rows.map((row) => Math.log(Math.min(ratioOf(row), most)));
    return Math.exp(logs.reduce((sum, each) => sum + each) / rows.length).toFixed(2);
  };
  console.log(
    line(name, meanUpTo(Infinity), meanUpTo(MOST_COUNTED), String(rows.length), String(rows.filter(isSlow).length)),
  );
}

function lineOf(row: Timed): string {
  const times = [row.ours, row.theirs].map((time) => String(Number(time.toPrecision(3))));
  return line(`${row.name}${row.agrees ? "" : " (THE RESULTS DIFFER)"}`, ratioOf(row).toFixed(2), ...times);
}

function report(rows: readonly Timed[]): void {
  console.log(line("", "times as fast", "Metalbook, µs", "peer, µs"));
  for (const row of rows.toSorted((a, b) => ratioOf(a) - ratioOf(b))) console.log(lineOf(row));
  console.log(`\n${line("", "mean ratio", `up to ${MOST_COUNTED}`, "rows", "slow rows")}`);
  for (const family of Object.keys(FAMILIES))
    summary(
      family,
      rows.filter((row) => row.family === family),
    );
  for (const scale of new Set(rows.map((row) => row.scale)))
    summary(
      scale,
      rows.filter((row) => row.scale === scale),
    );
  summary(
    "operations",
    rows.filter((row) => !row.isGradient),
  );
  summary(
    "gradients",
    rows.filter((row) => row.isGradient),
  );
  summary("all", rows);
}

async function sweep(device: Device, seed: string, folder: string): Promise<void> {
  const pools = new Pools(device);
  const path = join(folder, "pools.npy");
  await tensor.save(path, tensor.stack([pools.normal, pools.uniform]));
  const peer = LineProcess.python("tensor/peer.py", [device.backend, threads, path], { OPENBLAS_NUM_THREADS: threads });
  try {
    const wanted = new RegExp(process.env.METALBOOK_BENCH ?? "");
    const rows = rowsFor(seed, device.backend !== "cpu").filter((row) => wanted.test(describe(row)));
    // V8 optimises the code that all operations share.
    const small = rows.filter((row) => row.scale === "small").map((row) => callFor(row, pools));
    for (const call of [...small, ...small, ...small]) warmUp(call, device);
    const version = await peer.answer<string | null>();
    console.log(
      `\n${device.name}, seed ${seed}: ${version ? `beside PyTorch ${version}` : "this PyTorch cannot use it"}`,
    );
    if (!version) return;
    const timed: Timed[] = [];
    for (const row of rows) {
      const timing = await measure(row, pools, device, peer);
      if (typeof timing === "string") console.log(`PyTorch cannot run ${describe(row)}: ${timing}`);
      else console.error(lineOf(timed[timed.push({ ...row, name: describe(row), ...timing }) - 1]));
    }
    report(timed);
    if (timed.some((row) => !row.agrees)) process.exitCode = 1;
  } finally {
    peer.close();
  }
}

export async function run(): Promise<void> {
  const seed = process.env.METALBOOK_SWEEP_SEED ?? String(randomInt(1e6));
  const folder = mkdtempSync(join(tmpdir(), "metalbook-sweep-"));
  try {
    for (const device of process.env.METALBOOK_DEVICE ? [metal.device] : metal.devices())
      await sweep(device, seed, folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
