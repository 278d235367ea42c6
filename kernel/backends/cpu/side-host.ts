// A host of its own for one slow run of a diagnostic build, on one core, whose writes are thrown away.
import { spawnSync } from "node:child_process";
import type { Token } from "../../msl/token.js";
import { generatedFileName } from "../../msl/translate/compiler-log.js";
import type { HostProcess } from "../host/host-process.js";
import { Command, Ring } from "../host/ring.js";
import type { Binary } from "../host/toolchain.js";

/** For each instruction, the innermost token of the user's code, which our inlined headers lie within. */
export function tokensAt({ path, lines }: Binary, instructions: readonly number[]): (Token | undefined)[] {
  const input = instructions.map((instruction) => instruction.toString(16)).join("\n");
  const { stdout } = spawnSync("addr2line", ["-a", "-i", "-e", path], { input, encoding: "utf8", maxBuffer: 1 << 28 });
  const chains = (stdout ?? "").split(/^0x\w+$/m).slice(1);
  const line = new RegExp(`${generatedFileName}:(\\d+)`);
  return instructions.map((_, i) => lines[Number(line.exec(chains[i] ?? "")?.[1] ?? 0) - 1]?.token);
}

export class SideHost {
  private opened: Ring | undefined;
  private host: HostProcess | undefined;

  constructor(private readonly open: () => HostProcess) {}

  get ring(): Ring {
    return (this.opened ??= new Ring());
  }

  /** A fresh host with the binary as its first pipeline. */
  start({ path }: Binary): HostProcess {
    const { ring } = this;
    this.stop();
    ring.reset();
    ring.completed = ring.submitted;
    const host = (this.host = this.open());
    host.request("load", [0, path]);
    host.request("start", [1], ring.memory.descriptor);
    return host;
  }

  /** `encode` writes a dispatch and gives its payload's size. Says whether it ran to its end. */
  run(encode: (start: number) => number, patienceMs = Infinity): boolean {
    const { ring } = this;
    const start = ring.place(0, ring.submitted);
    ring.submit(start, Command.Dispatch, encode(start));
    const deadline = performance.now() + patienceMs;
    while (ring.completed < ring.submitted && !this.host!.hasEnded && performance.now() < deadline)
      ring.pause(ring.submitted, 0, 1000);
    return ring.completed === ring.submitted;
  }

  stop(): void {
    this.host?.stop();
  }
}
