import { lookalikeOf, START_BYTES } from "../base/lookalikes.js";
import { READ_CSV } from "../base/tables.js";
import type { Device } from "../device/device.js";
import { resolveDevice } from "../device/metal.js";
import { checkOptions, quote } from "../base/validate.js";
import { checkDType, type DType } from "../graph/dtype.js";
import type { DeviceLike, Tensor } from "../tensor/tensor.js";
import { isRecord } from "../tensor/tree.js";
import type { Wish } from "./conversion.js";
import { readElements } from "./elements.js";
import type { Source, StoredTensor } from "./entry.js";
import { locate, type Located } from "./hub.js";
import { interruptible } from "./interruptible.js";
import { isMissingFile, missingFile, type Location } from "./location.js";
import { checkNpyEnd, NPY_MAGIC, readNpyHeader } from "./npy.js";
import { readNpz } from "./npz.js";
import { withFile } from "./open.js";
import { readSafetensorsHeader, type SafetensorsHeader } from "./safetensors.js";
import { readShardIndex } from "./shards.js";

export interface LoadOptions {
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
  /** Of a .safetensors or .npz file, load only these tensors. */
  readonly names?: readonly string[];
  /** Converts every tensor, or with `{ ids: "int64" }` those named. By default each keeps its own, except that float64 is rounded to float32. */
  readonly dtype?: DType | Readonly<Record<string, DType>>;
}

type Named = [name: string, tensor: Tensor][];

/** The second is an empty archive's. */
const ZIP_STARTS = ["PK\x03\x04", "PK\x05\x06"];

/**
 * Reads .npy as a tensor, and .safetensors, .safetensors.index.json or .npz as a record of them. `hf:owner/repo/file`
 * reads the Hub.
 */
export function load(location: `${string}.npy`, options?: LoadOptions): Promise<Tensor>;
export function load(
  location: `${string}.${"safetensors" | "index.json" | "npz"}`,
  options?: LoadOptions,
): Promise<Record<string, Tensor>>;
export function load(location: Location, options?: LoadOptions): Promise<Tensor | Record<string, Tensor>>;
export async function load(location: Location, options: LoadOptions = {}): Promise<Tensor | Record<string, Tensor>> {
  checkOptions("load", options, ["device", "names", "dtype"]);
  const { names, dtype } = options;
  if (names !== undefined && !(Array.isArray(names) && names.every((name) => typeof name === "string"))) {
    throw new TypeError(`load: names must be an array of strings, but is ${quote(names)}.`);
  }
  const dtypes = isRecord(dtype)
    ? new Map(Object.entries(dtype).map(([name, each]) => [name, checkDType("load", each)]))
    : dtype === undefined
      ? undefined
      : checkDType("load", dtype);
  const device = resolveDevice(options.device);
  return interruptible(`The load of ${location}`, async (signal) => {
    const loader = new Loader(device, dtypes, signal);
    const label = String(location);
    const file = await locate("load", location).catch((error: Error) => {
      if (!(isMissingFile(error) && label.endsWith("model.safetensors"))) throw error;
      throw missingFile(`${error.message} If the model is in shards, load ${label}.index.json.`);
    });
    const chosen = names && [...new Set(names)];
    const loaded = await (/\.index(\.\w+)?\.json$/i.test(label)
      ? loader.readShards(file, label, chosen)
      : loader.read(file, label, (source, path) => loader.readAnyFormat(source, path, chosen)));
    return Array.isArray(loaded) ? Object.fromEntries(loaded) : loaded;
  });
}

/** Reads a file that `save` wrote, with every dtype as it was. */
export function loadAsSaved(path: string): Promise<Tensor | Record<string, Tensor>> {
  return interruptible(`The load of ${path}`, async (signal) => {
    const loader = new Loader(resolveDevice(undefined), undefined, signal, true);
    const loaded = await withFile(path, path, signal, (source) => loader.readAnyFormat(source, path, undefined));
    return Array.isArray(loaded) ? Object.fromEntries(loaded) : loaded;
  });
}

/** Reads the tensors of a .safetensors file that `choose` picks from its header, each to the device that it names. */
export function loadChosen(
  operation: string,
  location: Location,
  choose: (source: Source, header: SafetensorsHeader) => ReadonlyMap<string, Device>,
): Promise<Record<string, Tensor>> {
  return interruptible(`The load of ${location}`, async (signal) => {
    const loader = new Loader(resolveDevice(undefined), undefined, signal, true);
    return loader.read(await locate(operation, location), String(location), async (source) => {
      const header = await readSafetensors(source);
      const devices = choose(source, header);
      const entries = new Map(Array.from(devices.keys(), (name) => [name, header.entries.get(name)!]));
      return Object.fromEntries(await loader.readEntries(source, entries, devices));
    });
  });
}

/** The header of a file that must be a .safetensors file. */
export async function readSafetensors(source: Source): Promise<SafetensorsHeader> {
  const start = await startOf(source);
  if (start.toString("latin1")[8] === "{") return readSafetensorsHeader(source);
  throw source.fault(lookalikeOf(start) ?? "it is not a .safetensors file");
}

class Loader {
  constructor(
    private readonly device: Device,
    private readonly dtypes: DType | Map<string, DType> | undefined,
    private readonly signal: AbortSignal,
    private readonly keepsDoubles: boolean = false,
  ) {}

  read<T>(file: Located, label: string, use: (source: Source, path: string) => Promise<T>): Promise<T> {
    return withFile(file.path, label, this.signal, use);
  }

  async readAnyFormat(source: Source, path: string, names: readonly string[] | undefined): Promise<Tensor | Named> {
    const start = await startOf(source);
    const text = start.toString("latin1");
    if (text.startsWith(NPY_MAGIC)) {
      if (names || this.dtypes instanceof Map) {
        throw source.fault("a .npy file holds one array, with no name to choose by");
      }
      return this.#readNpy(source, { dtype: this.dtypes, keepsDoubles: this.keepsDoubles });
    }
    if (ZIP_STARTS.some((magic) => text.startsWith(magic))) {
      const check = (loading: readonly string[]): void => this.#checkNames(source, loading);
      return readNpz(path, source, names, this.signal, check, (member, name) =>
        this.#readNpy(member, this.#wishFor(name)),
      );
    }
    const { entries } = await readSafetensorsEntries(source, names);
    this.#checkNames(source, [...entries.keys()]);
    return this.readEntries(source, entries);
  }

  /** Opens, and from the Hub downloads, only the shards that hold a tensor that is wanted. */
  async readShards(index: Located, label: string, names: readonly string[] | undefined): Promise<Named> {
    const shardOf = await this.read(index, label, async (source) => {
      const found = await readShardIndex(source, names);
      this.#checkNames(source, [...found.keys()]);
      return found;
    });
    const tensors = new Map<string, Tensor>();
    for (const shard of new Set(shardOf.values())) {
      const inShard = [...shardOf.keys()].filter((name) => shardOf.get(name) === shard);
      const named = await this.read(await index.beside(shard), `${shard}, a shard of ${label}`, async (source) =>
        this.readEntries(source, (await readSafetensorsEntries(source, inShard)).entries),
      );
      for (const [name, tensor] of named) tensors.set(name, tensor);
    }
    return Array.from(shardOf.keys(), (name) => [name, tensors.get(name)!]);
  }

  async readEntries(
    source: Source,
    entries: Map<string, StoredTensor>,
    devices?: ReadonlyMap<string, Device>,
  ): Promise<Named> {
    const tensors: Named = [];
    for (const [name, entry] of entries) {
      const part = source.called(`${quote(name)} from ${source.name}`);
      tensors.push([
        name,
        await readElements(part, entry, devices?.get(name) ?? this.device, this.#wishFor(name), this.signal),
      ]);
    }
    return tensors;
  }

  async #readNpy(source: Source, wish: Wish): Promise<Tensor> {
    const entry = await readNpyHeader(source);
    const result = await readElements(source, entry, this.device, wish, this.signal);
    await checkNpyEnd(source, entry);
    return result;
  }

  #wishFor(name: string): Wish {
    const { dtypes, keepsDoubles } = this;
    return dtypes instanceof Map
      ? { name, dtype: dtypes.get(name) }
      : { name, dtype: dtypes, isForAll: true, keepsDoubles };
  }

  #checkNames(source: Source, loading: readonly string[]): void {
    if (!(this.dtypes instanceof Map)) return;
    const known = new Set(loading);
    const stray = [...this.dtypes.keys()].find((name) => !known.has(name));
    if (stray !== undefined) throw source.fault(`dtype names ${quote(stray)}, which is not among ${quote(loading)}`);
  }
}

function startOf(source: Source): Promise<Buffer> {
  return source.read(0, Math.min(source.size, START_BYTES), "the start");
}

async function readSafetensorsEntries(source: Source, names?: readonly string[]): Promise<SafetensorsHeader> {
  const start = await startOf(source);
  if (start.toString("latin1")[8] === "{") return readSafetensorsHeader(source, names);
  const advice = /\.csv$/i.test(source.name)
    ? `For a CSV file, write ${READ_CSV}`
    : "For an image, use fromImage, and for a sound, fromAudio";
  throw source.fault(lookalikeOf(start) ?? `it does not start as a .npy, .npz or .safetensors file does. ${advice}`);
}
