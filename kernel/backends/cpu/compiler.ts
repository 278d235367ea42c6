// The system's C++ compiler: GCC 11 or Clang 16, or newer.
import { spawnSync } from "node:child_process";
import { cxx, missingCompiler, shaderHeaders } from "../host/native-paths.js";
import type { BuildOptions, Compiler } from "../host/toolchain.js";

const timeoutMinutes = 5;
const isX86 = process.arch === "x64";
const nativeFlag = isX86 ? "-march=native" : "-mcpu=native";

function run(flags: readonly string[], input: string): { output: string; log: string | undefined } {
  // A kernel may be started with no PATH, and the compiler looks there for its assembler and linker.
  const env = {
    ...process.env,
    LC_ALL: "C",
    PATH: [process.env.PATH, "/usr/local/bin:/usr/bin:/bin"].filter(Boolean).join(":"),
  };
  const { error, status, signal, stdout, stderr } = spawnSync(cxx, flags, {
    input,
    env,
    encoding: "utf8",
    maxBuffer: 1 << 28,
    timeout: timeoutMinutes * 60_000,
  });
  const code = (error as NodeJS.ErrnoException | undefined)?.code;
  if (code === "ENOENT") throw new Error(missingCompiler);
  if (code === "ETIMEDOUT") throw new Error(`The shader took more than ${timeoutMinutes} minutes to compile.`);
  return { output: stdout, log: status === 0 ? undefined : stderr || `${cxx} ended with ${signal ?? error?.message}` };
}

export class SystemCompiler implements Compiler {
  readonly target = "cpu";
  private macros: string | undefined;

  /** The predefined macros name the compiler's version and every feature of this processor. */
  get identity(): string {
    if (this.macros === undefined) {
      const { output, log } = run([nativeFlag, "-std=c++20", "-E", "-dM", "-x", "c++", "-"], "");
      if (log !== undefined)
        throw new Error(`${cxx} cannot compile shaders, which need GCC 11 or Clang 16, or newer: ${log}`);
      this.macros = output;
    }
    return this.macros;
  }

  get name(): string {
    const version = /^#define __VERSION__ "(.*)"$/m.exec(this.identity)![1];
    return this.isClang ? version : `GCC ${version}`;
  }

  private get isClang(): boolean {
    return this.identity.includes("__clang__");
  }

  private get language(): string[] {
    const own = this.isClang
      ? ["-Wno-c++11-narrowing", "-fno-caret-diagnostics"]
      : ["-Wno-narrowing", "-fno-diagnostics-show-caret"];
    return ["-std=c++20", "-fsigned-char", "-fno-exceptions", "-fno-rtti", "-Werror=vla", "-fno-elide-type", ...own];
  }

  flags({ fastMath, guarded, inPhases, diagnostic, checked }: BuildOptions): string[] {
    // Fibers' stacks have no guard pages: there would be more than a process may map.
    const frame = inPhases ? 1 << 20 : 128 << 10;
    const vectorizing = ["-O3", ...(isX86 ? ["-mprefer-vector-width=512"] : [])];
    return [
      this.language,
      [nativeFlag, "-fPIC", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-ffp-contract=fast"],
      ["-fno-threadsafe-statics", "-fcf-protection=none", "-fno-asynchronous-unwind-tables"],
      [
        `-Wframe-larger-than=${frame}`,
        this.isClang ? "-Werror=frame-larger-than" : `-Werror=frame-larger-than=${frame}`,
      ],
      // GCC would turn a division by zero that it can foresee into a trap.
      this.isClang ? [] : ["-fno-isolate-erroneous-paths-dereference", "-fno-aggressive-loop-optimizations"],
      // GCC 12 splits a do-while loop that compares its counter into two, and runs both.
      this.isClang ? [] : ["-fno-split-loops"],
      guarded ? "-fstack-protector-strong" : "-fno-stack-protector",
      diagnostic ? ["-Og", "-g", "-D_MB_DIAGNOSTIC"] : vectorizing,
      checked ? ["-fsanitize=thread", "-D_MB_CHECKED"] : [],
      checked && this.isClang ? ["-mllvm", "-tsan-instrument-read-before-write"] : [],
      fastMath ? ["-funsafe-math-optimizations"] : [],
    ].flat();
  }

  check(code: string): string | undefined {
    return run([...this.language, "-iquote", shaderHeaders, "-fsyntax-only", "-x", "c++", "-"], code).log;
  }

  build(code: string, flags: readonly string[], output: string): string | undefined {
    const { output: assembly, log } = run(
      [...flags, "-iquote", shaderHeaders, "-S", "-o", "-", "-x", "c++", "-"],
      code,
    );
    if (log !== undefined) return log;
    // A buffer ends on a page, so it may start anywhere, and x86's aligned moves would fault. The others are as fast.
    const tolerant = assembly.replace(/^(\s+v?mov)(?:a(p[sd])|(dq)a)/gm, (_, move, floats, integers) =>
      floats ? `${move}u${floats}` : `${move}${integers}u`,
    );
    return run(["-shared", "-nostdlib", "-o", output, "-x", "assembler", "-"], tolerant).log;
  }
}
