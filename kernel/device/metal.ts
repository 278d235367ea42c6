import { fileURLToPath } from "node:url";
import { strict, strictMethods } from "../base/strict.js";
import { noteFile } from "../base/provenance/files.js";
import { type DeviceRecord, Provenance, provideDevices } from "../base/provenance/provenance.js";
import { type BackendName, type BackendProvider, NeedsSetup } from "./backend.js";
import { Buffer } from "./buffer.js";
import { BufferOffset } from "./buffer-offset.js";
import { type CompileOptions, Device } from "./device.js";
import { Fence, SharedEvent } from "./events.js";
import { readImage } from "./image-file.js";
import { BenchmarkResult } from "./inspection/benchmark.js";
import { CheckResult } from "./inspection/check.js";
import { firstChecks } from "./inspection/first-checks.js";
import { Trace } from "./inspection/trace.js";
import { Kernel } from "./kernel.js";
import { Library } from "./library.js";
import { CommandBuffer, Queue } from "./queue.js";
import { Sampler } from "./sampler.js";
import { ShaderType } from "./shader-type.js";
import { Texture } from "./texture.js";
import { checkChoice, checkFlag, checkOptions } from "../base/validate.js";

export interface MissingDevice {
  readonly backend: BackendName;
  readonly reason: string;
}

interface Search {
  readonly devices: Device[];
  readonly reason?: string;
  readonly needsSetup?: boolean;
}

const byPreference: readonly BackendName[] = ["metal", "cuda", "cpu"];

let providers: Readonly<Record<BackendName, BackendProvider>>;
const found = new Map<BackendName, Search>();
let chosen: Device | undefined;

export function provideBackends(available: typeof providers): void {
  providers = available;
}

function find(backend: BackendName): Search {
  if (!found.has(backend)) {
    try {
      found.set(backend, {
        devices: providers[backend]().map((driver) => new Device(driver, () => resolveDevice("cpu"))),
      });
    } catch (error) {
      found.set(backend, { devices: [], reason: (error as Error).message, needsSetup: error instanceof NeedsSetup });
    }
  }
  return found.get(backend)!;
}

function named(what: string, name: unknown): Device {
  const [, backend = name, ordinal = "0"] = /^(\w+):(\d+)$/.exec(String(name)) ?? [];
  const { devices, reason } = find(checkChoice(what, "the backend", backend, byPreference));
  const device = devices[Number(ordinal)];
  if (device) return device;
  throw new Error(
    `${what} is "${name}", but there is no such device: ${reason ?? `this machine has ${devices.length} of that kind.`}`,
  );
}

function preferred(): Device {
  const backend = byPreference.find((each) => find(each).devices.length > 0) ?? "cpu";
  for (const passed of byPreference.slice(0, byPreference.indexOf(backend))) {
    const { reason, needsSetup } = find(passed);
    // Otherwise a GPU would sit idle with no word of why.
    if (needsSetup) console.warn(`Metalbook is using ${backend}, not ${passed}. ${reason}`);
  }
  return named("The device", backend);
}

/** A back end's name, with a number after it to choose among several GPUs: "cuda:1". */
export type DeviceName = BackendName | `${BackendName}:${number}`;

/** The default device for `undefined`. */
export function resolveDevice(device: Device | DeviceName | undefined): Device {
  if (device === undefined) return metal.device;
  return device instanceof Device ? device : named("The device", device);
}

export function missingDevices(): MissingDevice[] {
  return byPreference.flatMap((backend) => {
    const { reason } = find(backend);
    return reason === undefined ? [] : [{ backend, reason }];
  });
}

/** The devices found so far, without a search for others. */
export function knownDevices(): Device[] {
  return [...found.values()].flatMap(({ devices }) => devices);
}

function recordOf(device: Device): DeviceRecord {
  const { backend, name } = device;
  try {
    const { instructions } = device.driver;
    return { backend, name, compiler: device.compiler, ...(instructions && { instructions }) };
  } catch {
    // Buffers work without one, and the first shader says what is wrong.
    return { backend, name, compiler: "none" };
  }
}

provideDevices(() => Array.from(new Set(chosen ? [chosen, ...knownDevices()] : knownDevices()), recordOf));

/** Devices and shaders: compiles Metal Shading Language, and chooses where it and tensors run. */
export interface Metal {
  /** The default device: the one that METALBOOK_DEVICE names, or else the first of metal, cuda and cpu. */
  readonly device: Device;
  /** Whether a notebook checks each kernel at its first small dispatch. True, unless METALBOOK_AUTO_CHECK is 0. */
  autoCheck: boolean;
  /** Every device on this machine, the preferred one first. */
  devices(): Device[];
  /** Changes the default device. Throws, with the reason, if there is no such device. */
  use(device: Device | DeviceName): Device;
  /** Compiles Metal Shading Language for the default device. An array of sources is linked into one library. */
  compile(source: string | readonly string[], options?: CompileOptions): Library;
  /** Reads a PNG, JPEG, WebP, GIF or TIFF file into an "rgba8Unorm" texture. */
  loadTexture(
    path: string | URL,
    options?: {
      /** `metal.device` by default. */
      readonly device?: Device | DeviceName;
    },
  ): Promise<Texture>;
  /** What this run's results depend on: versions, devices, compilers, seeds, and the files loaded so far. */
  about(): Provenance;
}

/** Devices and shaders: compiles Metal Shading Language, and chooses where it and tensors run. */
export const metal: Metal = {
  get device(): Device {
    const wanted = process.env.METALBOOK_DEVICE;
    return (chosen ??= wanted ? named("METALBOOK_DEVICE", wanted) : preferred());
  },
  set device(_: Device) {
    throw new TypeError('metal.device cannot be assigned. Change it with metal.use("cpu") or metal.use(device).');
  },
  get autoCheck(): boolean {
    return firstChecks.isOn;
  },
  set autoCheck(isOn: boolean) {
    checkFlag("metal", "autoCheck", isOn ?? null);
    firstChecks.isOn = isOn;
  },
  devices: () => byPreference.flatMap((backend) => find(backend).devices),
  use: (device) => (chosen = resolveDevice(device)),
  compile: (source, options) => metal.device.compile(source, options),
  async loadTexture(path, options = {}) {
    checkOptions("metal.loadTexture", options, ["device"]);
    const texture = resolveDevice(options.device).texture(await readImage(path));
    noteFile(path instanceof URL ? fileURLToPath(path) : path);
    return texture;
  },
  about() {
    // Finds the default device, if nothing has yet.
    resolveDevice(undefined);
    return new Provenance();
  },
};

// Here, because a %%metal cell gives out kernels without loading the package's index.
Object.preventExtensions(strict("metal", metal));
strictMethods(Device, Buffer, Texture, Sampler, Library, Kernel, Queue, CommandBuffer, SharedEvent, Fence);
strictMethods(BufferOffset, ShaderType);
strictMethods(BenchmarkResult, CheckResult, Trace, Provenance);
