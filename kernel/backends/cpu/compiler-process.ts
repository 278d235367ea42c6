// One run of the system's compiler, as the child of a helper that ends it if this process ends.
import { uninterrupted } from "../../base/interrupts.js";
import { HostEnded, HostProcess } from "../host/host-process.js";
import { missingCompiler } from "../host/native-paths.js";

export interface Outcome {
  readonly output: string;
  /** Undefined if it succeeded. */
  readonly log: string | undefined;
}

type Variables = Readonly<Record<string, string>>;

const shortRunSeconds = 60;

export class CompilerProcess {
  outcome: Outcome | undefined;
  readonly helper: HostProcess = new HostProcess("command");

  constructor(
    private readonly command: readonly string[],
    input: string,
    variables: Variables = {},
  ) {
    // A kernel may be started with no PATH, and the compiler looks there for its assembler and linker.
    const PATH = [process.env.PATH, "/usr/local/bin:/usr/bin:/bin"].filter(Boolean).join(":");
    this.helper.send("setVariables", Object.entries({ ...variables, LC_ALL: "C", PATH }).flat());
    this.helper.send("run", [input, ...command]);
  }

  hasEnded(waitMs: number): boolean {
    return (this.outcome ??= this.receive(waitMs)) !== undefined;
  }

  stop(): void {
    this.helper.stop();
  }

  private receive(waitMs: number): Outcome | undefined {
    const [program] = this.command;
    try {
      const [failure, output, errors] = this.helper.receive(waitMs)?.fields.map(String) ?? [];
      if (failure === "ENOENT") throw new Error(missingCompiler);
      if (failure === undefined) return undefined;
      return { output, log: failure ? errors || `${program} ended with ${failure}` : undefined };
    } catch (error) {
      if (!(error instanceof HostEnded)) throw error;
      throw new Error(`${program} was killed, perhaps for lack of memory.`, { cause: error });
    }
  }
}

/** For a short run, which an interrupt waits for. */
export function runCompiler(command: readonly string[], input: string, variables?: Variables): Outcome {
  return uninterrupted(() => {
    const compiler = new CompilerProcess(command, input, variables);
    try {
      for (const end = performance.now() + shortRunSeconds * 1000; !compiler.hasEnded(100);) {
        if (performance.now() > end) throw new Error(`${command[0]} did not end within ${shortRunSeconds} seconds.`);
      }
      return compiler.outcome!;
    } finally {
      compiler.stop();
    }
  });
}
