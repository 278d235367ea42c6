// What the runner needs of a kernel. kernel/jupyter/kernel-process.ts implements it.

import type { Json } from "../base/json.js";

export interface Message {
  readonly type: string;
  readonly content: Json;
}

export interface KernelClient {
  /**
   * Resolves to the reply, if the type has one, once the kernel is idle. `hear` gets the request's outputs. It rejects
   * with `KernelDied` if the kernel ends first.
   */
  request(type: string, content: Json, hear?: (message: Message) => void): Promise<Json>;
  interrupt(): Promise<void>;
  /** Also kills the processes that the kernel has started. */
  kill(): void;
  stop(): Promise<void>;
}

export class KernelDied extends Error {
  override name = "KernelDied";
}
