// Collects commands without running them, on buffers that have no memory yet.

import { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { Check, type Explain } from "./checks.js";
import type { Command, Recorder } from "./commands.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

/** A command with its buffers, and the name of the primitive that it is part of. */
export interface Recorded {
  readonly command: Command;
  readonly buffers: readonly Buffer[];
  readonly operation: string | undefined;
}

/** Stands in recorded commands for a buffer that each run has its own of. */
export class Placeholder extends Buffer {
  constructor(device: Device, byteLength: number) {
    super(device, { byteLength, footprint: 0 }, "private", device.emptyBuffer);
  }

  override use(what: string): never {
    throw new Error(`${what}: the buffer is part of a plan that has not run.`);
  }

  override dispose(): void {}
}

/** Each run of the plan makes a check of its own. */
class PlannedCheck extends Check {
  override fault(): undefined {
    return undefined;
  }

  override bundle(checks: readonly Check[]): Check {
    return new Bundle(checks);
  }
}

/** Keeps the lists of checks short, which a long loop would otherwise merge at each step. */
class Bundle extends PlannedCheck {
  constructor(readonly checks: readonly Check[]) {
    super(checks[0].status, checks[0].explain);
  }
}

/** The checks themselves, in order. Bundles may be nested deeper than the stack. */
export function unbundled(checks: readonly Check[]): Check[] {
  const [seen, stack] = [new Set<Check>(), checks.toReversed()];
  for (let check; (check = stack.pop());) {
    if (check instanceof Bundle && !seen.has(check)) for (const each of check.checks.toReversed()) stack.push(each);
    seen.add(check);
  }
  return [...seen].filter((check) => !(check instanceof Bundle));
}

export class Recording implements Recorder {
  readonly commands: Recorded[] = [];
  operation: string | undefined = undefined;

  acquire(device: Device, byteLength: number): Buffer {
    return new Placeholder(device, byteLength);
  }

  discard(): void {}

  note(command: Command, buffers: readonly Buffer[]): void {
    // Compilers work while the rest is planned.
    const { driver } = buffers[0].device;
    if (command.kind === "shader") driver.precompile?.(command.program.pipeline, command.grid);
    if (command.kind === "routine") driver.precompile?.(command.routine.pipeline, command.grid);
    this.commands.push({ command, buffers: [...buffers], operation: this.operation });
  }

  noteStatus(status: Buffer, explain: Explain): Check[] {
    return [new PlannedCheck(status, explain)];
  }

  noteRead(): never {
    throw new Error(`${this.operation} reads elements as it is planned, which no primitive may.`);
  }
}

keepHiddenClass(new Recording());
