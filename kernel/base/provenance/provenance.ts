// What a result depends on, besides the program.

import { createHash } from "node:crypto";
import { dirname } from "node:path";
import { inspect } from "node:util";
import { packageVersion } from "../installation/package-root.js";
import { countFiles, filesSoFar, hashLargeFiles, type LoadedFile } from "./files.js";
import { type Seeds, seedsSoFar } from "./seeds.js";

export interface DeviceRecord {
  /** "metal", "cuda" or "cpu". */
  readonly backend: string;
  /** The name of the GPU or the processor. */
  readonly name: string;
  /** The name and version of what compiles its shaders. */
  readonly compiler: string;
  /** For a CPU, such as "AVX2 (5d41402a)". The hash covers every feature that the compiler builds for. */
  readonly instructions?: string;
}

export interface ProvenanceRecord {
  readonly versions: {
    /** Metalbook's version. */
    readonly metalbook: string;
    /** Node's version. */
    readonly node: string;
    /** The system and the kind of processor, such as "darwin arm64". */
    readonly platform: string;
  };
  /** Those that the program has asked for, the default first. */
  readonly devices: readonly DeviceRecord[];
  readonly seeds: Seeds;
  /** What was loaded, imported or read: at most 1,000 files. */
  readonly files?: readonly LoadedFile[];
  /** The rest, under one hash. */
  readonly otherFiles?: {
    /** How many files. */
    readonly count: number;
    /** The hash of them all. */
    readonly sha256: string;
  };
}

const MOST_FILES = 1000;
/** The limit for the record that goes with each output, which is small because it is repeated many times. */
const MOST_BRIEF_FILES = 8;
const MOST_BRIEF_SEEDS = 8;

const VERSIONS = {
  metalbook: packageVersion(),
  node: process.versions.node,
  platform: `${process.platform} ${process.arch}`,
};

let listDevices = (): readonly DeviceRecord[] => [];

export function provideDevices(list: typeof listDevices): void {
  listDevices = list;
}

/**
 * Splits the files into those that are listed by name and the rest. The fullest folders are dropped first, so that a
 * data set does not crowd out code.
 */
function partition(files: LoadedFile[]): [named: LoadedFile[], others: LoadedFile[]] {
  if (files.length <= MOST_FILES) return [files, []];
  const counts = new Map<string, number>();
  for (const { path } of files) counts.set(dirname(path), (counts.get(dirname(path)) ?? 0) + 1);
  const crowd = ({ path }: LoadedFile): number => counts.get(dirname(path))!;
  const named = new Set(files.toSorted((a, b) => crowd(a) - crowd(b)).slice(0, MOST_FILES));
  return [files.filter((file) => named.has(file)), files.filter((file) => !named.has(file))];
}

/** The provenance, without hashing large files. If there are many files, it lists only those in `named`. */
export function briefProvenance(named?: ReadonlySet<string>): ProvenanceRecord {
  const seeds = seedsSoFar();
  const hasFew = countFiles() <= MOST_BRIEF_FILES;
  const files = hasFew || named?.size ? filesSoFar().filter(({ path }) => hasFew || named!.has(path)) : undefined;
  return {
    versions: VERSIONS,
    devices: listDevices(),
    seeds: { ...seeds, given: seeds.given.slice(0, MOST_BRIEF_SEEDS) },
    files: files && partition(files)[0],
  };
}

/** The versions, devices, seeds and files of this run so far. */
export class Provenance implements ProvenanceRecord {
  /** Of Metalbook and Node, with the platform. */
  readonly versions: ProvenanceRecord["versions"] = { ...VERSIONS };
  /** Those that the program has asked for, the default first. */
  readonly devices: readonly DeviceRecord[] = listDevices();
  /** What its random numbers follow. */
  readonly seeds: Seeds = seedsSoFar();
  /** What was loaded, imported or read: at most 1,000 files. */
  readonly files: readonly LoadedFile[];
  /** The rest, under one hash. */
  declare readonly otherFiles?: ProvenanceRecord["otherFiles"];

  /** @internal */
  constructor() {
    hashLargeFiles();
    const [files, others] = partition(filesSoFar());
    this.files = files;
    if (others.length > 0) {
      const sha256 = createHash("sha256").update(JSON.stringify(others)).digest("hex");
      this.otherFiles = { count: others.length, sha256 };
    }
  }

  /** The record as text. */
  toString(): string {
    const files = this.files.map((file) => [file.path, describeFile(file)]);
    const others = this.otherFiles ? [`… and ${this.otherFiles.count} more files`] : [];
    return [...[...factsOf(this), ...files].map((pair) => pair.join(": ")), ...others].join("\n");
  }

  [inspect.custom](): string {
    return this.toString();
  }
}

export function describeFile({ bytes, sha256, sample, revision }: LoadedFile): string {
  const parts = [
    `${bytes} bytes`,
    sha256 ? `sha256 ${sha256}` : sample && `sample ${sample}`,
    revision && `revision ${revision}`,
  ];
  return parts.filter(Boolean).join(", ");
}

/** All but the files, as names and text. */
export function factsOf({ versions, devices, seeds }: ProvenanceRecord): [name: string, text: string][] {
  const instructions = devices.flatMap((device) => device.instructions ?? []).join(", ");
  const facts: [name: string, text: string][] = [
    ["Metalbook", versions.metalbook],
    ["Node", `${versions.node} on ${versions.platform}`],
    ["device", devices.map(({ backend, name }) => `${backend} (${name})`).join(", ") || "none"],
    ["compiler", devices.map(({ compiler }) => compiler).join(", ") || "none"],
    ["instructions", instructions],
    ["default seed", `${seeds.default}${seeds.defaultWasUsed ? "" : " (not used)"}`],
    ["seeds given", seeds.given.join(", ") || "none"],
  ];
  return facts.filter(([, text]) => text !== "");
}
