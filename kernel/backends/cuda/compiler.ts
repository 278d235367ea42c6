import type { Compilation } from "../host/builds.js";
import type { BuildOptions, Compiler } from "../host/toolchain.js";
import type { Nvrtc } from "./nvrtc.js";

export class NvrtcCompiler implements Compiler {
  readonly target = "cuda";
  readonly name: string;
  readonly identity: string;
  private readonly language: readonly string[];

  /** `architecture` is a compute capability, such as 90. */
  constructor(
    private readonly nvrtc: Nvrtc,
    architecture: number,
  ) {
    const target = nvrtc.targetFor(architecture)!;
    this.name = target.startsWith("sm") ? nvrtc.name : `${nvrtc.name}, as PTX for ${target}`;
    this.identity = `NVRTC ${nvrtc.version} ${target}`;
    this.language = [
      `--gpu-architecture=${target}`,
      "--std=c++20",
      "--device-as-default-execution-space",
      "--device-int128",
      "--disable-warnings",
      // An unused function may call one that is never defined.
      "--diag-suppress=114",
    ];
  }

  flags({ fastMath, maxThreads, macros = {} }: BuildOptions): string[] {
    return [
      ...this.language,
      ...(fastMath ? ["--use_fast_math"] : []),
      ...Object.entries(macros).map(([name, value]) => `-D${name}=${value}`),
      ...(maxThreads ? [`-D_MB_MAX_THREADS=${maxThreads}`] : []),
    ];
  }

  check(code: string): Compilation {
    return this.nvrtc.compile(code, this.language);
  }

  build(code: string, flags: readonly string[]): Compilation {
    return this.nvrtc.compile(code, flags);
  }

  trim(): void {
    this.nvrtc.trim();
  }
}
