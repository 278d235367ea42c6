// What a result depends on, besides the program.

import { createHash } from "node:crypto";
import { inspect } from "node:util";
import { packageVersion } from "../installation/package-root.js";
import { countFiles, filesSoFar, hashLargeFiles, type LoadedFile } from "./files.js";
import { type Seeds, seedsSoFar } from "./seeds.js";

export interface DeviceRecord {
  readonly backend: string;
  readonly name: string;
  readonly compiler: string;
  /** For a CPU, such as "AVX2 (5d41402a)". The hash covers every feature that the compiler builds for. */
  readonly instructions?: string;
}

export interface ProvenanceRecord {
  readonly versions: Readonly<Record<"metalbook" | "node" | "platform", string>>;
  /** Those that the program has asked for, the default first. */
  readonly devices: readonly DeviceRecord[];
  readonly seeds: Seeds;
  /** Tensor files, images, tokenizers and the files of models: the first 1,000 by path. */
  readonly files?: readonly LoadedFile[];
  /** The rest, under one hash. */
  readonly otherFiles?: { readonly count: number; readonly sha256: string };
}

const MOST_FILES = 1000;
/** With each output, where it is repeated many times. */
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

/** Without the work of hashing large files, and without the files at all if there are many. */
export function briefProvenance(): ProvenanceRecord {
  const seeds = seedsSoFar();
  return {
    versions: VERSIONS,
    devices: listDevices(),
    seeds: { ...seeds, given: seeds.given.slice(0, MOST_BRIEF_SEEDS) },
    files: countFiles() <= MOST_BRIEF_FILES ? filesSoFar() : undefined,
  };
}

/** The versions, devices, seeds and files of this run so far. */
export class Provenance implements ProvenanceRecord {
  readonly versions: ProvenanceRecord["versions"] = { ...VERSIONS };
  readonly devices: readonly DeviceRecord[] = listDevices();
  readonly seeds: Seeds = seedsSoFar();
  readonly files: readonly LoadedFile[];
  declare readonly otherFiles?: ProvenanceRecord["otherFiles"];

  /** @internal */
  constructor() {
    hashLargeFiles();
    const files = filesSoFar();
    const others = files.splice(MOST_FILES);
    this.files = files;
    if (others.length > 0) {
      const sha256 = createHash("sha256").update(JSON.stringify(others)).digest("hex");
      this.otherFiles = { count: others.length, sha256 };
    }
  }

  toString(): string {
    const files = this.files.map((file) => [file.path, describeFile(file)]);
    const others = this.otherFiles ? [`… and ${this.otherFiles.count} more files`] : [];
    return [...[...factsOf(this), ...files].map((pair) => pair.join(": ")), ...others].join("\n");
  }

  [inspect.custom](): string {
    return this.toString();
  }
}

export function describeFile({ bytes, sha256, revision }: LoadedFile): string {
  const parts = [`${bytes} bytes`, sha256 && `sha256 ${sha256}`, revision && `revision ${revision}`];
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
