// NVRTC, in a process that stays up between compiles. It needs no GPU.
import { NeedsSetup } from "../../device/backend.js";
import { generatedFileName } from "../../msl/translate/compiler-log.js";
import { HostProcess } from "../host/host-process.js";
import { shaderHeaders } from "../host/native-paths.js";
import { missingNvrtc, nvrtcCandidates } from "./find-libraries.js";

/** A compute capability is written as one number, such as 90. */
const generationOf = (architecture: number): number => Math.floor(architecture / 10);

interface Release {
  readonly libraries: readonly string[];
  readonly version: number;
  readonly architectures: readonly number[];
}

/**
 * Machine code also runs on later GPUs of its generation. For a later generation there is PTX, which the driver
 * compiles as it loads it.
 */
function targetOf({ architectures }: Release, gpu: number): string | undefined {
  const nearest = architectures.findLast((architecture) => architecture <= gpu);
  return nearest === undefined
    ? undefined
    : `${generationOf(nearest) === generationOf(gpu) ? "sm" : "compute"}_${nearest}`;
}

/** Every GPU that it can serve counts for more than all that it serves without PTX. */
function meritOf(release: Release, gpus: readonly number[]): number {
  const targets = gpus.flatMap((gpu) => targetOf(release, gpu) ?? []);
  return targets.length * (gpus.length + 1) + targets.filter((target) => target.startsWith("sm")).length;
}

export class Nvrtc {
  private readonly release: Release;
  /** Differs from the latest process if an interrupt left that one half started. */
  private opened: HostProcess | undefined;

  /** Takes the first release that suits all the `gpus`, or else the best. */
  constructor(
    driverMajor: number,
    gpus: readonly number[] = [],
    /** Where the latest process is kept, for the caller to stop if this is interrupted. */
    private readonly helpers: { nvrtc?: HostProcess } = {},
  ) {
    let best: Release | undefined;
    for (const libraries of nvrtcCandidates(driverMajor)) {
      let release: Release;
      try {
        release = this.open(libraries);
      } catch {
        continue;
      }
      if (best && meritOf(release, gpus) <= meritOf(best, gpus)) this.opened = undefined;
      else best = release;
      if (meritOf(best, gpus) === gpus.length * (gpus.length + 2)) break;
    }
    if (this.opened !== this.helpers.nvrtc || !best) this.helpers.nvrtc?.stop();
    if (!best) throw new NeedsSetup(missingNvrtc(driverMajor));
    this.release = best;
  }

  get version(): number {
    return this.release.version;
  }

  get name(): string {
    return `NVRTC ${Math.floor(this.version / 100)}.${this.version % 100}`;
  }

  /** What to build for, or undefined if the GPU is older than all that this release knows. */
  targetFor(gpu: number): string | undefined {
    return targetOf(this.release, gpu);
  }

  compile(code: string, flags: readonly string[]): { binary: Buffer; log: string | undefined } {
    if (!this.opened || this.helpers.nvrtc !== this.opened || this.opened.isBusy || this.opened.hasEnded)
      this.open(this.release.libraries);
    // Its own cache would start the GPU driver in that process, only to repeat ours.
    const uncached = this.version >= 1209 ? ["--no-cache"] : [];
    const options = [...flags, ...uncached, `--include-path=${shaderHeaders}`];
    const [status, log, binary] = this.opened!.request("compile", [generatedFileName, code, ...options]).fields;
    return { binary, log: Number(status) === 0 ? undefined : log.toString() };
  }

  /** In a new process, where no library of the same name has been loaded. */
  private open(libraries: readonly string[]): Release {
    this.helpers.nvrtc?.stop();
    this.helpers.nvrtc = new HostProcess("nvrtc");
    const [major, minor, ...architectures] = this.helpers.nvrtc.request("open", libraries).fields.map(Number);
    this.opened = this.helpers.nvrtc;
    return { libraries, version: major * 100 + minor, architectures };
  }
}
