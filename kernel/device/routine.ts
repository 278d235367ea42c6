import type { Pipeline } from "./backend.js";
import type { Buffer } from "./buffer.js";
import type { Device } from "./device.js";

/** A back end's own code for a heavy operation, such as a vendor's matrix product. Like our shaders, it is trusted. */
export class Routine {
  constructor(
    private readonly device: Device,
    private readonly pipeline: Pipeline,
  ) {}

  /** Queues it. On the CPU its `tasks` are shared among the cores. The outputs follow the inputs among its buffers. */
  run(inputs: readonly Buffer[], outputs: readonly Buffer[], constants: Uint8Array, tasks = 1): void {
    const buffers = [
      ...inputs.map((buffer) => buffer.use("An input", false)),
      ...outputs.map((buffer) => buffer.use("An output", true)),
    ];
    const grid = { threads: [tasks, 1, 1], threadgroup: [1, 1, 1] } as const;
    if (tasks > 0) this.device.driver.dispatch(this.pipeline, { buffers, constants, threadgroupBytes: 0 }, grid);
  }
}
