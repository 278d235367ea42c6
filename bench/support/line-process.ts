import { spawn } from "node:child_process";
import { availableParallelism } from "node:os";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const threads: string = process.env.METALBOOK_THREADS ?? String(availableParallelism());

export const median = (samples: number[]): number => samples.toSorted((a, b) => a - b)[samples.length >> 1];

/** A process that answers each line of JSON with another. */
export class LineProcess {
  readonly #process;
  readonly #lines;

  constructor(
    private readonly command: string,
    args: readonly string[],
    variables: NodeJS.ProcessEnv = {},
  ) {
    this.#process = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"], env: { ...process.env, ...variables } });
    this.#lines = createInterface(this.#process.stdout)[Symbol.asyncIterator]();
  }

  /** `script` is a path within bench/. */
  static python(script: string, args: readonly string[], variables?: NodeJS.ProcessEnv): LineProcess {
    const path = fileURLToPath(new URL(`../../../bench/${script}`, import.meta.url));
    // These would hold OpenBLAS to another processor's code.
    const native = { OPENBLAS_CORETYPE: undefined, OPENBLAS_L2_SIZE: undefined };
    return new LineProcess(process.env.METALBOOK_PYTHON ?? "python3", [path, ...args], { ...native, ...variables });
  }

  async answer<T>(request?: object): Promise<T> {
    if (request) this.#process.stdin.write(`${JSON.stringify(request)}\n`);
    const { done, value } = await this.#lines.next();
    if (done) throw new Error(`${this.command} stopped. METALBOOK_PYTHON should name a Python that has PyTorch.`);
    return JSON.parse(value) as T;
  }

  close(): void {
    this.#process.stdin.end();
  }
}
