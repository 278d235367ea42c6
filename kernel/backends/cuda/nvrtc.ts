// NVRTC, in processes that stay up between compiles. It needs no GPU.
import { writeFileSync } from "node:fs";
import { NeedsSetup } from "../../device/backend.js";
import { generatedFileName } from "../../msl/translate/compiler-log.js";
import type { Compilation } from "../host/builds.js";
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
  private readonly idle: HostProcess[] = [];

  /** Takes the first release that suits all the `gpus`, or else the best. */
  constructor(
    driverMajor: number,
    gpus: readonly number[] = [],
    /** Where the process of the search is kept, for the caller to stop if this is interrupted. */
    private readonly helpers: { nvrtc?: HostProcess } = {},
  ) {
    let best: Release | undefined;
    let opened: HostProcess | undefined;
    for (const libraries of nvrtcCandidates(driverMajor)) {
      let release: Release;
      try {
        release = this.open(libraries);
      } catch {
        continue;
      }
      if (!best || meritOf(release, gpus) > meritOf(best, gpus)) [best, opened] = [release, this.helpers.nvrtc];
      if (meritOf(best, gpus) === gpus.length * (gpus.length + 2)) break;
    }
    if (opened && opened === this.helpers.nvrtc) this.idle.push(opened);
    else this.helpers.nvrtc?.stop();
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

  compile(code: string, flags: readonly string[]): Compilation {
    const helper = this.takeHelper();
    // Its own cache would start the GPU driver in that process, only to repeat ours.
    const uncached = this.version >= 1209 ? ["--no-cache"] : [];
    helper.send("compile", [generatedFileName, code, ...flags, ...uncached, `--include-path=${shaderHeaders}`]);
    let reply: Buffer[] | undefined;
    return {
      helper,
      hasEnded: () => (reply ??= helper.receive(0)?.fields) !== undefined,
      get log(): string | undefined {
        const [status, log] = reply!;
        return Number(status) === 0 ? undefined : log.toString();
      },
      write: (output) => void writeFileSync(output, reply![2]),
      stop: () => {
        if (!reply) helper.stop();
        else if (!this.idle.includes(helper)) this.idle.push(helper);
      },
    };
  }

  /** Keeps one process for the next compile. */
  trim(): void {
    for (; this.idle.length > 1; this.idle.pop()) this.idle.at(-1)!.stop();
  }

  private takeHelper(): HostProcess {
    for (let helper; (helper = this.idle.pop()); helper.stop()) if (!helper.hasEnded) return helper;
    const helper = new HostProcess("nvrtc");
    helper.send("open", this.release.libraries);
    return helper;
  }

  /** In a new process, where no library of the same name has been loaded. */
  private open(libraries: readonly string[]): Release {
    this.helpers.nvrtc?.stop();
    this.helpers.nvrtc = new HostProcess("nvrtc");
    const [major, minor, ...architectures] = this.helpers.nvrtc.request("open", libraries).fields.map(Number);
    return { libraries, version: major * 100 + minor, architectures };
  }
}
