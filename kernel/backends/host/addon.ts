import { createRequire } from "node:module";
import { join } from "node:path";
import type { Watcher } from "../../device/backend.js";
import { nativeBuild } from "./native-paths.js";

export interface SharedMemory {
  readonly descriptor: number;
  readonly address: number;
}

export interface Reply {
  readonly fields: Buffer[];
  /** -1 if none came. */
  readonly descriptor: number;
}

/** native/addon. It trusts its arguments. */
interface Addon extends Watcher {
  readonly pageSize: number;
  /** Sparse: a page costs memory only once it is touched. It stays mapped for the life of the process. */
  createSharedMemory(size: number): SharedMemory;
  view(address: number, length: number): ArrayBuffer;
  detach(view: ArrayBuffer): void;
  /** Gives the pages back to the system. They then hold anything. */
  discard(address: number, length: number): void;
  /** Gives back the pages that this process's allocator holds unused. */
  trimHeap(): void;
  copyIn(address: number, bytes: Uint8Array): void;
  copyOut(address: number, bytes: Uint8Array): void;
  wake(counter: number): void;
  /** Spins, then sleeps, while the counter holds `seen`. Times are in microseconds. */
  waitWhile(counter: number, seen: number, spin: number, sleep: number): void;

  /** The child's standard input is the other end of `socket`. */
  spawn(command: readonly string[]): { pid: number; socket: number };
  /** Kills a child and its own children, and reaps it. */
  stop(pid: number, socket: number): void;
  hasHungUp(socket: number): boolean;
  /** Until one has something to read, or has hung up. */
  waitForAny(sockets: readonly number[], timeoutMs: number): void;
  send(socket: number, fields: readonly string[], descriptor: number): void;
  receive(socket: number, timeoutMs: number): Reply | "timeout" | "closed";
}

let loaded: Addon | undefined;

export function addon(): Addon {
  return (loaded ??= createRequire(import.meta.url)(join(nativeBuild, "metalbook.node")) as Addon);
}
