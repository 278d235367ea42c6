import { writeFileSync } from "node:fs";
import { NeedsSetup } from "../../device/backend.js";
import { generatedFileName } from "../../msl/translate/compiler-log.js";
import { HostProcess } from "../host/host-process.js";
import { shaderHeaders } from "../host/native-paths.js";
import type { BuildOptions, Compiler } from "../host/toolchain.js";
import { missingNvrtc, nvrtcCandidates } from "./find-libraries.js";

/** NVRTC, in a process that stays up between compiles. It needs no GPU. */
export class Nvrtc {
  readonly version: number;
  private readonly libraries: readonly string[];
  /** Differs from `process` if an interrupt left that one half started. */
  private opened: HostProcess;

  constructor(
    driverMajor: number,
    private process: HostProcess = new HostProcess("nvrtc"),
  ) {
    this.opened = process;
    for (const candidate of nvrtcCandidates(driverMajor)) {
      try {
        const [major, minor] = this.process.request("open", candidate).fields.map(Number);
        this.version = major * 100 + minor;
        this.libraries = candidate;
        return;
      } catch {
        continue;
      }
    }
    this.process.stop();
    throw new NeedsSetup(missingNvrtc(driverMajor));
  }

  compile(code: string, flags: readonly string[]): { binary: Buffer; log: string | undefined } {
    if (this.process !== this.opened || this.process.isBusy || this.process.hasEnded) {
      this.process.stop();
      this.process = new HostProcess("nvrtc");
      this.process.request("open", this.libraries);
      this.opened = this.process;
    }
    // Its own cache would start the GPU driver in that process, only to repeat ours.
    const uncached = this.version >= 1209 ? ["--no-cache"] : [];
    const options = [...flags, ...uncached, `--include-path=${shaderHeaders}`];
    const [status, log, binary] = this.process.request("compile", [generatedFileName, code, ...options]).fields;
    return { binary, log: Number(status) === 0 ? undefined : log.toString() };
  }
}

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
    this.name = `NVRTC ${Math.floor(nvrtc.version / 100)}.${nvrtc.version % 100}`;
    this.identity = `NVRTC ${nvrtc.version} sm_${architecture}`;
    this.language = [
      `--gpu-architecture=sm_${architecture}`,
      "--std=c++20",
      "--device-as-default-execution-space",
      "--device-int128",
      "--disable-warnings",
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

  check(code: string): string | undefined {
    return this.nvrtc.compile(code, this.language).log;
  }

  build(code: string, flags: readonly string[], output: string): string | undefined {
    const { binary, log } = this.nvrtc.compile(code, flags);
    writeFileSync(output, binary);
    return log;
  }
}
