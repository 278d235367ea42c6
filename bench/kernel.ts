// The kernel beside ipykernel and Deno's, all driven by jupyter_client. METALBOOK_PYTHON names a Python that has
// ipykernel, and METALBOOK_DENO a Deno that is not on PATH.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const fromRoot = (path: string): string => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const python = process.env.METALBOOK_PYTHON ?? "python3";
const deno = process.env.METALBOOK_DENO ?? "deno";

// Deno sits out the rows whose peer is ipykernel. Its 20 MB display never arrives intact.
// In a cell, the driver puts a number in place of `#`. A kernel sits out the rows for which it has no cell.
const KERNELS = {
  Metalbook: {
    // As `metalbook install` writes it.
    argv: [fromRoot("build/native/metalbook-listen"), process.execPath, fromRoot("dist/main.js"), "{connection_file}"],
    interruptMode: "message",
    declaration: "const v# = #",
    lines: "for (let i = 0; i < #; i++) console.log(i)",
    display: "display.html('x'.repeat(#))",
    spin: "while (true);",
    tensor: "tensor.randn([64, 64])",
  },
  ipykernel: {
    argv: [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
    interruptMode: "signal",
    declaration: "v# = #",
    lines: "for i in range(#): print(i)",
    display: "display({'text/html': 'x' * #}, raw=True)",
    spin: "while True: pass",
  },
  Deno: {
    argv: [deno, "jupyter", "--kernel", "--conn", "{connection_file}"],
    interruptMode: "signal",
    declaration: "const v# = #",
  },
};

const LOOPS = {
  fractions: "let total = 0; for (let i = 0; i < 1e8; i++) total += i * 0.5",
  integers: "let total = 0; for (let i = 0; i < 2e8; i++) total = (total + i) | 0",
  array: `const data = new Float32Array(1e6).fill(2); let total = 0;
    for (let pass = 0; pass < 100; pass++) for (let i = 0; i < data.length; i++) total += Math.sqrt(data[i])`,
  calls: `const scale = 0.5; function step(x) { return x * scale } let total = 0;
    for (let i = 0; i < 1e8; i++) total += step(i)`,
  awaits: "let total = 0; for (let i = 0; i < 1e6; i++) total += await i",
};

/** The row, its title, and the peers whose best figure it is held to. */
const ROWS: [string, string, string[]][] = [
  ["start", "Start to first result, ms", ["ipykernel", "Deno"]],
  ["tensor", "First tensor drawn, warm cache, ms", []],
  ["tour", "The tour, empty cache, ms", []],
  ["trip", "Trivial cell, ms", ["ipykernel", "Deno"]],
  ["tripLater", "Trivial cell after 5,000 cells, ms", ["ipykernel", "Deno"]],
  ["lines", "100,000 printed lines, ms", ["ipykernel"]],
  ["display", "20 MB display, ms", ["ipykernel"]],
  ["interrupt", "Interrupt, ms", ["ipykernel"]],
  ["fractions", "Top-level loop, fractions, ms", ["Node"]],
  ["integers", "Top-level loop, integers, ms", ["Node"]],
  ["array", "Top-level loop, typed array, ms", ["Node"]],
  ["calls", "Top-level loop, calls, ms", ["Node"]],
  ["awaits", "Top-level loop, awaits, ms", ["Node"]],
  ["memory", "Idle memory with children, MB", ["Deno"]],
  ["memorySoon", "The same 1 s after a cell, MB", ["Deno"]],
];

function median(samples: number[]): number {
  return samples.toSorted((a, b) => a - b)[samples.length >> 1];
}

/** All of `metalbook run`, from its start to its end. */
function timeTour(): number {
  const folder = mkdtempSync(join(tmpdir(), "metalbook-bench-"));
  try {
    const command = [
      fromRoot("dist/cli/main.js"),
      "run",
      fromRoot("notebooks/00-tour.ipynb"),
      "-o",
      join(folder, "tour.ipynb"),
    ];
    const start = performance.now();
    execFileSync(process.execPath, command, { env: { ...process.env, METALBOOK_CACHE_DIR: folder }, stdio: "pipe" });
    return performance.now() - start;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export async function run(): Promise<void> {
  const hasDeno = spawnSync(deno, ["--version"]).status === 0;
  if (!hasDeno) console.log("Deno was not found, so its column is empty. METALBOOK_DENO can name it.");
  const descriptions = { ...KERNELS, Deno: hasDeno ? KERNELS.Deno : undefined };
  const task = JSON.stringify({ descriptions, loops: LOOPS, node: process.execPath });
  const printed = execFileSync(python, [fromRoot("bench/kernel_driver.py"), task], { encoding: "utf8" });
  const samples = JSON.parse(printed) as Record<string, Record<string, number[]>>;
  samples.tour = { Metalbook: Array.from({ length: 5 }, timeTour) };

  const rounded = (value: number): number => Number(value.toPrecision(3));
  const table = ROWS.map(([row, title, peers]) => {
    const medians = Object.fromEntries(
      Object.entries(samples[row]).map(([name, each]) => [name, rounded(median(each))]),
    );
    const figures = peers.filter((peer) => peer in medians).map((peer) => medians[peer]);
    return [
      title,
      figures.length > 0 ? { ...medians, ratio: rounded(medians.Metalbook / Math.min(...figures)) } : medians,
    ];
  });
  console.table(Object.fromEntries(table), ["Metalbook", "ipykernel", "Deno", "Node", "ratio"]);
}
