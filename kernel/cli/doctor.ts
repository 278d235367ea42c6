import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpus, release, totalmem, type } from "node:os";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { usableCores } from "../base/installation/cores.js";
import { byteCount } from "../base/describe.js";
import type { Device } from "../device/device.js";
import { missingDevices } from "../device/metal.js";
import { metal } from "../index.js";
import type { Progress } from "./doctor/examine.js";
import { packageVersion } from "../base/installation/package-root.js";

const CHECK_TIMEOUT_MS = 120_000;

function report(label: string, verdict: string, detail: string): void {
  console.log(`${label.padEnd(8)} ${verdict.padEnd(7)} ${detail.trim().replaceAll("\n", `\n${" ".repeat(17)}`)}`);
}

function attempt(label: string, work: () => string): boolean {
  try {
    report(label, "ok", work());
    return true;
  } catch (error) {
    report(label, "FAILED", (error as Error).message);
    return false;
  }
}

function describeMachine(): string[] {
  const settings = Object.entries(process.env).filter(([name]) =>
    /^(METALBOOK_.*|AGX_.*|CXX|CUDA_VISIBLE_DEVICES)$/.test(name),
  );
  return [
    `Metalbook ${packageVersion()}, Node ${process.version}, ${type()} ${release()} ${process.arch}`,
    `${cpus()[0]?.model.trim() ?? "CPU"}, ${usableCores()} cores, ${byteCount(totalmem())}`,
    ...settings.map(([name, value]) => `${name}=${value}`),
  ];
}

/** In a process of its own, so that a driver that crashes or hangs still leaves a report. */
async function examine(device: Device, ordinal: number, args: readonly string[]): Promise<boolean> {
  const child = spawn(process.execPath, [fileURLToPath(new URL("doctor/examine.js", import.meta.url)), ...args], {
    env: { ...process.env, METALBOOK_DEVICE: `${device.backend}:${ordinal}` },
    stdio: ["ignore", "pipe", "inherit"],
  });
  process.once("exit", () => child.kill());
  const exit = once(child, "exit");
  const timer = setTimeout(() => child.kill("SIGKILL"), CHECK_TIMEOUT_MS);
  let [running, passed, failed] = ["opening the device", 0, 0];
  for await (const line of createInterface({ input: child.stdout })) {
    const { check, ms, error } = JSON.parse(line) as Progress;
    timer.refresh();
    running = check;
    if (error !== undefined) report("", "FAILED", `${check}: ${error}`);
    else if (ms !== undefined) report("", "ok", `${check} (${Math.round(ms)} ms)`);
    if (error !== undefined) failed++;
    else if (ms !== undefined) passed++;
  }
  const [code, signal] = await exit;
  clearTimeout(timer);
  const ending = child.killed
    ? `it took more than ${CHECK_TIMEOUT_MS / 1000} s`
    : `the process ended with ${signal ?? code}`;
  if (code !== 0) report("", "FAILED", `${running}: ${ending}`);
  const isWell = code === 0 && failed === 0;
  report(
    device.backend,
    isWell ? "ok" : "FAILED",
    `${passed} of ${passed + failed + Number(code !== 0)} checks passed`,
  );
  return isWell;
}

/** `metalbook doctor` */
export async function run(args: string[]): Promise<number> {
  const { values } = parseArgs({ args, options: { watchdog: { type: "boolean" } } });
  // The reader of a pipe, such as `head`, has left.
  process.stdout.once("error", () => process.exit(1));
  console.log(`${describeMachine().join("\n")}\n`);
  const [devices, results] = [metal.devices(), [] as boolean[]];
  for (const device of devices) {
    const { backend, name, recommendedMaxWorkingSetSize: memory } = device;
    report(backend, "found", `${name}, ${byteCount(memory)}`);
    results.push(attempt("", () => `compiler: ${device.compiler}`));
    results.push(await examine(device, devices.filter((each) => each.backend === backend).indexOf(device), args));
    console.log();
  }
  for (const { backend, reason } of missingDevices()) report(backend, "absent", reason);
  if (values.watchdog && !devices.some(({ backend }) => backend === "metal")) {
    report("watchdog", "FAILED", "--watchdog needs the metal device.");
    results.push(false);
  }
  results.push(attempt("default", () => metal.device.backend));
  return results.every(Boolean) ? 0 : 1;
}
