// A host of its own for one slow run of a diagnostic build, on one core, whose writes are thrown away.
import type { Token } from "../../msl/token.js";
import type { HostLifecycle } from "../host/command-stream.js";
import type { HostProcess } from "../host/host-process.js";
import { Command, Ring } from "../host/ring.js";
import type { Binary } from "../host/toolchain.js";
import { tokensAt } from "./source-lines.js";

export class SideHost {
  private opened: Ring | undefined;
  private host: HostProcess | undefined;
  private loaded: { binary: Binary; table: Buffer } | undefined;

  constructor(private readonly lifecycle: Pick<HostLifecycle, "spawn" | "open">) {}

  get ring(): Ring {
    return (this.opened ??= new Ring());
  }

  /** A fresh host with the binary as its first pipeline. */
  start(binary: Binary): HostProcess {
    const { ring } = this;
    this.stop();
    ring.reset();
    ring.completed = ring.submitted;
    const host = (this.host = this.lifecycle.spawn());
    this.lifecycle.open(host);
    host.request("load", [0, binary.path]);
    // Now, because a host that has faulted answers nothing.
    this.loaded = { binary, table: host.request("lines", [0]).fields[0] };
    host.request("start", [1], ring.memory.descriptor);
    return host;
  }

  /** `encode` writes a dispatch and gives its payload's size. */
  submit(encode: (start: number) => number): void {
    const { ring } = this;
    const start = ring.place(0, 1, ring.submitted);
    ring.submit(start, Command.Dispatch, encode(start));
  }

  get hasFinished(): boolean {
    return this.ring.completed === this.ring.submitted;
  }

  get isRunning(): boolean {
    return !this.hasFinished && !this.host!.hasEnded;
  }

  wait(patienceMs = Infinity): void {
    const deadline = performance.now() + patienceMs;
    while (this.isRunning && performance.now() < deadline) this.ring.pause(this.ring.submitted, 0, 1000);
  }

  /** Submits a dispatch, and says whether it ran to its end. */
  run(encode: (start: number) => number, patienceMs = Infinity): boolean {
    this.submit(encode);
    this.wait(patienceMs);
    return this.hasFinished;
  }

  /** The user's token at each instruction of the last binary. */
  tokensAt(instructions: readonly number[]): (Token | undefined)[] {
    return tokensAt(this.loaded!.binary, this.loaded!.table, instructions);
  }

  stop(): void {
    this.host?.stop();
  }
}
