// One threadgroup's run, and the value of anything at any point of it.
import type { Probe, Site } from "../../msl/debug/outline.js";
import type { Grid } from "../backend.js";
import { type Planned, copyArguments } from "../inspection/observed.js";
import { threadsOf } from "./groups.js";
import type { Logs, RecordRequest, SharedVariable } from "./request.js";
import { Tag, ThreadLog } from "./thread-log.js";
import { type Part, type PointerNamer, type Scalar, type ShaderValue, type ValueType } from "./values.js";
import { arrayOf, comesOfUnset, parseTypes, readScalar, readValue, scalarsOf } from "./values.js";
import { type Visit, type Visits, mergeLogs } from "./visits.js";

/** Where a value's bytes are. */
export interface Stored {
  readonly type: ValueType;
  readonly view: DataView;
  readonly at: number;
}

export interface SharedMemory {
  readonly name: string;
  readonly type: ValueType;
  readonly address: number;
  readonly offset: number;
}

interface Region {
  readonly name: string;
  readonly slot?: number;
  readonly address: number;
  readonly length: number;
}

export interface NotANumber {
  readonly visit: Visit;
  readonly lane: number;
  readonly probe: Probe;
  /** Such as `.x`. */
  readonly path: string;
  readonly isOfUnset: boolean;
}

/** Steps times threads: what is recorded unasked, and the most that may be. */
const [usualSize, largestSize] = [2 ** 21, 2 ** 23];
const mostUsualSteps = 20_000;
// A statement that sets one number takes 16 bytes, and one that changes an array takes all of that array.
const bytesPerStep = 64;
// Beyond this, a pointer is not taken to come from the nearest memory.
const farthestPointer = 1 << 20;

const groupSize = ({ threadgroup: [x, y, z] }: Grid): number => x * y * z;
export const usualSteps = (grid: Grid): number => Math.min(Math.floor(usualSize / groupSize(grid)), mostUsualSteps);
export const mostSteps = (grid: Grid): number => Math.min(Math.floor(largestSize / groupSize(grid)), 500_000);

export class Recording {
  readonly group: number;
  readonly grid: Grid;
  /** For each lane, which is an index in the threadgroup, its thread's number in the grid. */
  readonly threads: readonly number[];
  readonly sites: readonly Site[];
  readonly visits: Visits;
  readonly shared: readonly SharedMemory[];
  private readonly logs: readonly ThreadLog[];
  private readonly types: readonly (ValueType | undefined)[];
  private readonly regions: readonly Region[];

  constructor(
    planned: Planned,
    private readonly raw: Logs,
    maxSteps: number,
  ) {
    [this.group, this.grid, this.sites] = [raw.group, planned.grid, raw.outline.sites];
    this.threads = threadsOf(raw.group, planned.grid);
    this.types = parseTypes(raw.types);
    this.logs = raw.threads.map(({ log }) => new ThreadLog(log));
    this.visits = mergeLogs(raw.outline, this.logs, (lane) => this.faultOf(lane) !== undefined, maxSteps);
    this.shared = raw.shared.flatMap((variable) => this.sharedMemory(variable, planned) ?? []);
    const buffers = planned.source.layout.placements.filter(({ slot }) => slot >= 0);
    this.regions = [
      ...buffers.map(({ parameter: { name }, slot }) => ({ name, slot, ...raw.buffers[slot] })),
      ...this.shared.map(({ name, address, type }) => ({ name, address, length: type.size })),
    ];
  }

  /** What the thread did wrong, if it faulted. */
  faultOf(lane: number): string | undefined {
    return this.raw.threads[lane].fault;
  }

  /** The variables that names in a statement stand for, before it or after it. */
  variablesAt({ site: { scope, declares } }: Visit, when: "before" | "after"): Probe[] {
    const declared = when === "after" ? scope : scope.slice(0, scope.length - declares);
    return [...new Map(declared.map((probe) => [probe.name, probe])).values()];
  }

  /** A probe's value in a visit's `k`th thread. Undefined if it has none that can be shown. */
  find(visit: Visit, k: number, probe: Probe, when: "before" | "after"): Stored | undefined {
    const log = this.logs[visit.lanes[k]];
    const [start, end] = [visit.starts[k], visit.ends[k]];
    const at = log.latest(probe.id, visit.depth, when === "after" && end >= 0 ? end : start);
    // Only a variable outlasts its statement.
    const isOwn = probe.kind !== "variable" || probe.slot >= visit.site.scope.length - visit.site.declares;
    const type = at >= (isOwn ? start : 0) ? this.types[log.typeAt(at)] : undefined;
    return type && { type, view: log.view, at: log.byteOffset(at) };
  }

  /** Whether a condition held in a visit's `k`th thread. */
  outcome({ lanes, ends }: Visit, k: number): boolean | undefined {
    return ends[k] < 0 ? undefined : this.logs[lanes[k]].tag(ends[k]) === Tag.EndTrue;
  }

  /** Threadgroup memory as all threads left it at a barrier. */
  memoryAt({ snapshot }: Visit): [name: string, stored: Stored][] {
    const bytes = this.raw.snapshots[snapshot] ?? new Uint8Array();
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    return this.shared
      .filter(({ offset, type }) => offset + type.size <= bytes.length)
      .map(({ name, type, offset }) => [name, { type, view, at: offset }]);
  }

  value(stored: Stored | undefined): ShaderValue {
    return stored && readValue(stored.type, stored.view, stored.at, this.namePointer);
  }

  scalar({ view, at }: Stored, { type, offset }: Part): Scalar {
    return readScalar(type, view, at + offset, this.namePointer);
  }

  /** In the order of the steps, and then of the threads. */
  firstNaN(): NotANumber | undefined {
    const floats = this.types.map((type) =>
      type ? scalarsOf(type).filter((each) => "fhg".includes(each.type.kind)) : [],
    );
    for (const visit of this.visits.ended) {
      for (let k = 0; visit.changed.length > 0 && k < visit.lanes.length; k++) {
        const log = this.logs[visit.lanes[k]];
        // Any in the functions that it called were looked at before.
        for (let at = visit.starts[k]; at < visit.ends[k]; at = log.after(at)) {
          if (log.tag(at) !== Tag.Value) continue;
          for (const { type, offset, path } of floats[log.typeAt(at)]) {
            const byte = log.byteOffset(at) + offset;
            if (!Number.isNaN(readScalar(type, log.view, byte, this.namePointer))) continue;
            const probe = this.raw.outline.probes[log.number(at) - 1];
            return { visit, lane: visit.lanes[k], probe, path, isOfUnset: comesOfUnset(type, log.view, byte) };
          }
        }
      }
    }
    return undefined;
  }

  /** The buffer or threadgroup memory that an address is in or near. Only a buffer has a `slot`. */
  regionOf(pointer: number): { name: string; slot?: number; byteOffset: number } | undefined {
    // One past the end of one memory may be the start of the next.
    const distance = ({ address, length }: Region): number =>
      Math.max(address - pointer, pointer - address - length + 1, 0);
    const [nearest] = this.regions.toSorted((a, b) => distance(a) - distance(b));
    return nearest && distance(nearest) <= farthestPointer
      ? { ...nearest, byteOffset: pointer - nearest.address }
      : undefined;
  }

  private readonly namePointer: PointerNamer = (pointer, elementSize) => {
    const place = this.regionOf(pointer);
    if (!place) return pointer === 0 ? "nullptr" : "a pointer";
    const { name, byteOffset: bytes } = place;
    const count = bytes % elementSize === 0 ? Math.abs(bytes / elementSize) : `${Math.abs(bytes)} bytes`;
    return bytes === 0 ? name : `${name} ${bytes < 0 ? "-" : "+"} ${count}`;
  };

  /** An argument is an array of as many elements as the dispatch gave it room for. */
  private sharedMemory(
    { probe, address, offset, ...variable }: SharedVariable,
    planned: Planned,
  ): SharedMemory | undefined {
    const [{ name }, type] = [this.raw.outline.probes[probe - 1], this.types[variable.type]];
    const position = planned.source.layout.placements.findIndex(
      ({ parameter }) => parameter.kind === "threadgroup" && parameter.name === name,
    );
    const { bytes } = (planned.values[position] ?? {}) as { bytes?: number };
    if (!type || bytes === undefined) return type && { name, type, address, offset };
    return { name, type: bytes === type.size ? type : arrayOf(type, Math.floor(bytes / type.size)), address, offset };
  }
}

/** It runs on the CPU, on copies of the arguments. */
export function recordLogs(planned: Planned, group: RecordRequest["group"], maxSteps: number): Logs | undefined {
  const { source, grid } = planned;
  const cpu = planned.device.cpu();
  const { buffers, copies } = copyArguments(planned, cpu, () => true);
  const limits = { mostStatements: maxSteps, mostBytes: Math.max(maxSteps * bytesPerStep, 1 << 16) };
  try {
    return cpu.driver.record!({ source, bindings: { ...planned.bindings, buffers }, grid, group, ...limits });
  } finally {
    for (const copy of copies) copy.dispose();
  }
}
