// Runs the doctor's checks on the default device, and writes a line of JSON before and after each.
import { writeSync } from "node:fs";
import { metal } from "../../index.js";
import { APPLE_CHECKS, WATCHDOG_CHECKS } from "./apple-checks.js";
import { LIBRARY_CHECKS } from "./library-checks.js";
import { SHADER_CHECKS } from "./shader-checks.js";

export interface Progress {
  readonly check: string;
  /** Once it has ended. */
  readonly ms?: number;
  readonly error?: string;
}

// At once, since the next step may end the process.
const tell = (progress: Progress): unknown => writeSync(process.stdout.fd, `${JSON.stringify(progress)}\n`);

const ofApple = { ...APPLE_CHECKS, ...(process.argv.includes("--watchdog") && WATCHDOG_CHECKS) };
// Opening the device may fail, which is for a check to report.
const isApples = process.env.METALBOOK_DEVICE!.startsWith("metal");
const checks = { ...SHADER_CHECKS, ...LIBRARY_CHECKS, ...(isApples && ofApple) };

for (const [check, run] of Object.entries(checks)) {
  const started = performance.now();
  tell({ check });
  const error = await Promise.resolve(metal.device)
    .then(run)
    .catch((cause: Error) => cause.message);
  tell({ check, ms: performance.now() - started, error: error ?? undefined });
}
