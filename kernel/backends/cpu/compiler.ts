// The system's C++ compiler: GCC 11 or Clang 15, or newer.
import { createHash } from "node:crypto";
import { accessSync, constants, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Compilation } from "../host/builds.js";
import { cxx, nativeBuild, shaderHeaders } from "../host/native-paths.js";
import { UnfitFolder, digestWithHeaders } from "../host/shader-cache.js";
import type { BuildOptions, Compiler } from "../host/toolchain.js";
import { CompilerProcess, runCompiler } from "./compiler-process.js";
import { withLineTable } from "./source-lines.js";

/** The widest first. */
const vectorMacros = {
  "AVX-512": "__AVX512F__",
  AVX2: "__AVX2__",
  AVX: "__AVX__",
  SSE: "__SSE2__",
  SVE: "__ARM_FEATURE_SVE",
  Neon: "__ARM_NEON",
};

/** A compiler, and the system that it builds for. */
export interface Machine {
  readonly command: string;
  readonly platform: NodeJS.Platform;
  readonly arch: NodeJS.Architecture;
}

/** The host would only say that it failed to map a segment. */
function checkExecutable(path: string): void {
  try {
    accessSync(path, constants.X_OK);
  } catch {
    if (statSync(path).mode & 0o100) throw new UnfitFolder("its disk is mounted noexec");
  }
}

// A buffer ends on a page, so it may start anywhere, and x86's aligned moves would fault. The others are as fast.
const withUnalignedMoves = (assembly: string): string =>
  assembly.replace(/^(\s+v?mov)(?:a(p[sd])|(dq)a)/gm, (_, move, floats, integers) =>
    floats ? `${move}u${floats}` : `${move}${integers}u`,
  );

// Before version 16, Clang leaves the copies of structs to the C library, where its own runtime would intercept them.
const withCheckedCopies = (assembly: string): string =>
  assembly.replace(/^(\s+(?:callq?|jmp|bl?)\s+_?)(mem(?:cpy|move|set)\b)/gm, "$1__tsan_$2");

// A header in quotes would be looked for first in the working folder, where a user may have a `common.h` too.
const withAngledIncludes = (code: string): string => code.replace(/^#include "(.*)"$/gm, "#include <$1>");

/** The options of most of our own shaders. */
const usual: BuildOptions = { fastMath: false, guarded: false };

/** The vectors, and a hash that tells apart processors which differ in any other feature, or in tuning. */
function describeInstructions(macros: string): string {
  const vectors = Object.entries(vectorMacros).find(([, macro]) => macros.includes(`#define ${macro} `));
  const hash = createHash("sha256").update(macros.split("\n").sort().join("\n")).digest("hex");
  return `${vectors?.[0] ?? "scalar"} (${hash.slice(0, 8)})`;
}

export class SystemCompiler implements Compiler {
  readonly target = "cpu";
  private macros: string | undefined;
  private described: string | undefined;
  private readonly command: string;
  private readonly isApple: boolean;
  private readonly isX86: boolean;

  constructor({ command, platform, arch }: Machine = { command: cxx, platform: process.platform, arch: process.arch }) {
    this.command = command;
    this.isApple = platform === "darwin";
    this.isX86 = arch === "x64";
  }

  /** The predefined macros name the compiler's version and every feature of this processor. */
  get identity(): string {
    if (this.macros === undefined) {
      const { output, log } = runCompiler(
        [this.command, ...this.processor, "-std=c++20", "-E", "-dM", "-x", "c++", "-"],
        "",
      );
      if (log !== undefined)
        throw new Error(`${this.command} cannot compile shaders, which need GCC 11 or Clang 15, or newer: ${log}`);
      this.macros = output;
    }
    return this.macros;
  }

  get name(): string {
    const version = /^#define __VERSION__ "(.*)"$/m.exec(this.identity)![1];
    return this.isClang ? version : `GCC ${version}`;
  }

  get instructions(): string {
    // Kept, since it goes with every output.
    return (this.described ??= describeInstructions(this.identity));
  }

  /** It is named by all that decides its contents. GCC 11 fails on a header that it cannot map where it was made. */
  get precompiledFolder(): string | undefined {
    if (this.isClang || this.identity.includes("#define __GNUC__ 11\n")) return undefined;
    return join(nativeBuild, "precompiled", digestWithHeaders([this.identity, ...this.flags(usual)]));
  }

  private get isClang(): boolean {
    return this.identity.includes("__clang__");
  }

  private get processor(): string[] {
    if (this.isX86) return ["-march=native"];
    // Apple's Clang builds for the M1 unless told, and does not always know the processor that it runs on.
    if (this.isApple) return [];
    // The helpers for atomics are in a static library, and shaders link against none.
    return ["-mcpu=native", "-mno-outline-atomics"];
  }

  private get language(): string[] {
    const own = this.isClang
      ? ["-Wno-c++11-narrowing", "-fno-caret-diagnostics"]
      : ["-Wno-narrowing", "-fno-diagnostics-show-caret"];
    return ["-std=c++20", "-fsigned-char", "-fno-exceptions", "-fno-rtti", "-Werror=vla", "-fno-elide-type", ...own];
  }

  flags(options: BuildOptions): string[] {
    const { fastMath, guarded, inPhases, isLong, isQuick, diagnostic, optimized, checked, recorded } = options;
    // Fibers' stacks have no guard pages: there would be more than a process may map.
    const frame = inPhases ? 1 << 20 : 128 << 10;
    const vectorizing = ["-O3", ...(this.isX86 ? ["-mprefer-vector-width=512"] : [])];
    return [
      this.language,
      this.processor,
      ["-fPIC", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-ffp-contract=fast"],
      ["-fno-threadsafe-statics", "-fcf-protection=none", "-fno-asynchronous-unwind-tables"],
      [
        `-Wframe-larger-than=${frame}`,
        this.isClang ? "-Werror=frame-larger-than" : `-Werror=frame-larger-than=${frame}`,
      ],
      // GCC would turn a division by zero that it can foresee into a trap.
      this.isClang ? [] : ["-fno-isolate-erroneous-paths-dereference", "-fno-aggressive-loop-optimizations"],
      // GCC 12 splits a do-while loop that compares its counter into two, and runs both.
      this.isClang ? [] : ["-fno-split-loops"],
      // These two turn a chain of choices into branches, which GCC then cannot vectorize.
      this.isClang || guarded !== false ? [] : ["-fno-thread-jumps", "-fno-tree-pre"],
      // Copies of loops and functions for special arguments would be a quarter of the compile, and run no faster.
      options.isRoutine && !this.isClang ? ["-fno-version-loops-for-strides", "-fno-ipa-cp-clone"] : [],
      isLong && !this.isClang
        ? ["-fno-tree-pre", "-fno-code-hoisting", "-fno-tree-pta", "--param=ira-max-conflict-table-size=1"]
        : [],
      guarded ? "-fstack-protector-strong" : "-fno-stack-protector",
      diagnostic
        ? [optimized ? "-O1" : "-Og", this.isClang ? "-gline-tables-only" : "-g1", "-D_MB_DIAGNOSTIC"]
        : vectorizing,
      checked ? ["-fsanitize=thread", "-D_MB_CHECKED"] : [],
      // Clang would turn a loop of stores into a call such as memset_pattern16, which the checker cannot see into.
      checked && this.isClang ? ["-fno-builtin", "-mllvm", "-tsan-instrument-read-before-write"] : [],
      // The second has GCC fuse multiplications, as it does at -O3.
      isQuick ? ["-O1", ...(this.isClang ? [] : ["-fexpensive-optimizations"])] : [],
      // It runs one threadgroup, so most of the time is the compiler's.
      recorded ? ["-O0", "-g0", "-D_MB_RECORDED"] : [],
      fastMath ? ["-funsafe-math-optimizations"] : [],
    ].flat();
  }

  check(code: string): Compilation {
    return this.start([...this.language, "-fsyntax-only"], code, (_, output) => void writeFileSync(output, ""));
  }

  /** In two steps, so the second never hears of -fsanitize=thread, and links no runtime for it. */
  build(code: string, flags: readonly string[]): Compilation {
    const precompiled = flags.join() === this.flags(usual).join() && this.precompiledFolder;
    const command = [...flags, ...(precompiled ? ["-I", precompiled] : []), "-S", "-o", "-"];
    return this.start(command, code, (assembly, output) => this.link(assembly, flags, output));
  }

  precompile(output: string): void {
    const header = join(shaderHeaders, "runtime/precompiled.h");
    const { log } = runCompiler([this.command, ...this.flags(usual), "-o", output, "-x", "c++-header", header], "");
    if (log !== undefined) throw new Error(log);
  }

  private start(
    flags: readonly string[],
    code: string,
    write: (printed: string, output: string) => string | undefined,
  ): Compilation {
    const command = [this.command, ...flags, "-I", shaderHeaders, "-x", "c++", "-"];
    const compiler = new CompilerProcess(command, withAngledIncludes(code));
    return {
      helper: compiler.helper,
      hasEnded: () => compiler.hasEnded(0),
      get log(): string | undefined {
        return compiler.outcome!.log;
      },
      write: (output) => write(compiler.outcome!.output, output),
      stop: () => compiler.stop(),
    };
  }

  private link(compiled: string, flags: readonly string[], output: string): string | undefined {
    let assembly = this.isX86 ? withUnalignedMoves(compiled) : compiled;
    if (this.isClang && flags.includes("-D_MB_CHECKED")) assembly = withCheckedCopies(assembly);
    if (this.isClang && flags.includes("-D_MB_DIAGNOSTIC")) assembly = withLineTable(assembly, this.isApple ? "_" : "");
    // What a shader calls is found in the host when it is loaded. macOS loads nothing that does not link libSystem.
    const linking = this.isApple ? ["-bundle", "-undefined", "dynamic_lookup", "-lSystem"] : ["-shared"];
    // Clang's assembly for Arm does not say which instructions the assembler is to allow.
    const assembling = this.isX86 ? [] : this.processor;
    const args = [...assembling, "-nostdlib", "-o", output, "-x", "assembler", "-", ...linking];
    if (!this.isClang) args.push("-fno-use-linker-plugin");
    // Only this step has temporary files. Beside the output, they make one folder all that must have room.
    const { log } = runCompiler([this.command, ...args], assembly, { TMPDIR: dirname(output) });
    if (log === undefined) checkExecutable(output);
    return log;
  }
}
