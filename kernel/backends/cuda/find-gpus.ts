// Asks the driver for its GPUs, and says why any cannot be used.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Capabilities, NeedsSetup } from "../../device/backend.js";
import type { HostProcess } from "../host/host-process.js";
import { listing } from "./pip-folders.js";

export interface Gpu {
  readonly ordinal: number;
  /** A compute capability, such as 90. */
  readonly architecture: number;
  readonly capabilities: Capabilities;
  /** What keeps it from being used. */
  readonly obstacle?: string;
}

const oldestArchitecture = 70;
const pciDevices = "/sys/bus/pci/devices";
// Windows lends its driver to WSL, where the GPU is on no bus.
const wslDriver = "/usr/lib/wsl/lib/libcuda.so.1";

export const computeCapability = (architecture: number): string => (architecture / 10).toFixed(1);

function hasNvidiaHardware(): boolean {
  const read = (device: string, file: string): string => readFileSync(join(pciDevices, device, file), "utf8");
  const isGpu = (device: string): boolean =>
    read(device, "vendor").startsWith("0x10de") && read(device, "class").startsWith("0x03");
  return existsSync(wslDriver) || listing(pciDevices).some(isGpu);
}

function explainFailure(error: Error): Error {
  const { message } = error;
  const isAbsent = /^libcuda\.so\S*: cannot open/.test(message);
  // The toolkit's stub, which is there only for linking, finds no GPU either.
  const seesNone = /\(CUDA error (34|100)\)/.test(message);
  const isHidden = seesNone && process.env.CUDA_VISIBLE_DEVICES !== undefined;
  const hasGpu = !isHidden && (!(isAbsent || seesNone) || hasNvidiaHardware());
  const reason = `${isAbsent ? "No NVIDIA driver was found" : "The NVIDIA driver did not start"}: ${message}`;
  return hasGpu ? new NeedsSetup(reason, { cause: error }) : new Error(reason, { cause: error });
}

function readGpu(ordinal: number, name: string, numbers: string): Gpu {
  const [memory, x, y, z, major, minor, sharesMemory] = numbers.split(" ").map(Number);
  const architecture = major * 10 + minor;
  const capabilities: Capabilities = {
    backend: "cuda",
    name,
    hasUnifiedMemory: false,
    maxBufferLength: memory,
    recommendedMaxWorkingSetSize: memory,
    maxThreadsPerThreadgroup: x,
    maxThreadgroupSize: [x, y, z],
    // Apple's limit, so that what runs here runs there.
    maxThreadgroupMemoryLength: 32768,
  };
  const gpu = { ordinal, architecture, capabilities };
  if (architecture < oldestArchitecture) {
    const [has, needed] = [architecture, oldestArchitecture].map(computeCapability);
    return { ...gpu, obstacle: `${name} has compute capability ${has}, and Metalbook needs ${needed} or more.` };
  }
  return sharesMemory
    ? gpu
    : {
        ...gpu,
        obstacle: `The driver of ${name} cannot share its memory between processes, which Metalbook needs. A newer driver may.`,
      };
}

export function findGpus(host: HostProcess): { driverMajor: number; gpus: Gpu[] } {
  let described: string[];
  try {
    described = host.request("describe").fields.map(String);
  } catch (error) {
    throw explainFailure(error as Error);
  }
  const [driverVersion, ...fields] = described;
  if (fields.length === 0) throw new Error("The NVIDIA driver has no GPU.");
  const gpus = Array.from({ length: fields.length / 2 }, (_, ordinal) =>
    readGpu(ordinal, fields[2 * ordinal], fields[2 * ordinal + 1]),
  );
  return { driverMajor: Math.floor(Number(driverVersion) / 1000), gpus };
}
