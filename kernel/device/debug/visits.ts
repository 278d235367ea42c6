// The threads ran one after another. This puts their logs in step, as a GPU runs a SIMD group: where they part ways,
// those at the earliest site go first, and the others wait to be joined.
import type { Outline, Probe, Site } from "../../msl/debug/outline.js";
import { Tag, type ThreadLog } from "./thread-log.js";

/** One run of a statement, by the threads that reach it together. */
export interface Visit {
  readonly site: Site;
  /** The statement that called its function. */
  readonly caller: Visit | undefined;
  /** 1 in the kernel's own body. */
  readonly depth: number;
  /** By their index in the threadgroup. */
  readonly lanes: readonly number[];
  /** For each of those, where its log stood as the statement began, and the record that ends it, or -1. */
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  /** What has a new value in some thread. */
  readonly changed: Probe[];
  /** The threads that faulted in the statement itself. */
  readonly faulted: number[];
  /** For a barrier. */
  snapshot: number;
}

export interface Visits {
  /** A statement starts before those of the functions that it calls, and ends after them. */
  readonly started: readonly Visit[];
  readonly ended: readonly Visit[];
  /** Where the run was cut short, if it was. */
  readonly cutAt: Site | undefined;
}

class Merger implements Visits {
  readonly started: Visit[] = [];
  readonly ended: Visit[] = [];
  cutAt: Site | undefined;
  private steps = 0;
  /** For each thread, its first unread record; the first of those that is no value; and that one's site, if any. */
  private readonly unread: Int32Array;
  private readonly next: Int32Array;
  private readonly waitsAt: Float64Array;
  /** For each probe, the last visit that changed it. */
  private readonly changers: (Visit | undefined)[];

  constructor(
    private readonly outline: Outline,
    private readonly logs: readonly ThreadLog[],
    private readonly hasFaulted: (lane: number) => boolean,
    private readonly mostSteps: number,
  ) {
    [this.unread, this.next] = [new Int32Array(logs.length), new Int32Array(logs.length)];
    this.waitsAt = new Float64Array(logs.length);
    this.changers = Array.from({ length: outline.probes.length + 1 });
    const lanes = logs.map((_, lane) => lane);
    for (const lane of lanes) this.moveTo(lane, 0);
    this.calls(lanes, 0, undefined);
  }

  private moveTo(lane: number, from: number): void {
    const log = this.logs[lane];
    let at = (this.unread[lane] = from);
    while (log.tag(at) >= Tag.Value) at = log.after(at);
    this.next[lane] = at;
    this.waitsAt[lane] = log.tag(at) === Tag.Leave ? Infinity : log.number(at);
  }

  private advance(lane: number): void {
    this.moveTo(lane, this.logs[lane].after(this.next[lane]));
  }

  /** Runs the functions that these threads call from a site. */
  private calls(lanes: readonly number[], site: number, caller: Visit | undefined): void {
    const { logs, next, waitsAt } = this;
    const isCalling = (lane: number): boolean => waitsAt[lane] === site && logs[lane].tag(next[lane]) === Tag.Enter;
    const calleeOf = (lane: number): number => logs[lane].words[next[lane] + 1];
    while (!this.cutAt && lanes.some(isCalling)) {
      const calling = lanes.filter(isCalling);
      const callee = Math.min(...calling.map(calleeOf));
      const together = calling.filter((lane) => calleeOf(lane) === callee);
      for (const lane of together) this.advance(lane);
      this.body(together, caller);
      for (const lane of together) this.advance(lane);
    }
  }

  private body(inside: readonly number[], caller: Visit | undefined): void {
    const { waitsAt } = this;
    for (let lanes = inside; !this.cutAt;) {
      let [site, count] = [Infinity, 0];
      for (const lane of inside) {
        if (waitsAt[lane] < site) [site, count] = [waitsAt[lane], 0];
        if (waitsAt[lane] === site) count++;
      }
      if (site === Infinity) return;
      if (count !== lanes.length || lanes.some((lane) => waitsAt[lane] !== site))
        lanes = inside.filter((lane) => waitsAt[lane] === site);
      this.statement(this.outline.sites[site - 1], lanes, caller);
    }
  }

  private statement(site: Site, lanes: readonly number[], caller: Visit | undefined): void {
    const { logs, next, unread, waitsAt } = this;
    const [starts, ends] = [new Int32Array(lanes.length), new Int32Array(lanes.length).fill(-1)];
    for (let k = 0; k < lanes.length; k++) starts[k] = unread[lanes[k]];
    const depth = (caller?.depth ?? 0) + 1;
    const visit: Visit = { site, caller, depth, lanes, starts, ends, changed: [], faulted: [], snapshot: -1 };
    const wasStopped = (lane: number): boolean =>
      waitsAt[lane] === site.id && logs[lane].tag(next[lane]) === Tag.Stop && !this.hasFaulted(lane);
    if (site.kind !== "entry" && ++this.steps > this.mostSteps) return void (this.cutAt = site);
    this.started.push(visit);
    this.calls(lanes, site.id, visit);
    if (!this.cutAt && lanes.some(wasStopped)) this.cutAt = site;
    if (this.cutAt) return;
    for (let k = 0; k < lanes.length; k++) {
      const lane = lanes[k];
      if (waitsAt[lane] !== site.id) continue;
      if (logs[lane].tag(next[lane]) === Tag.Stop) visit.faulted.push(lane);
      else ends[k] = next[lane];
      this.noteChanges(visit, lane);
      this.advance(lane);
    }
    if (visit.faulted.length > 0 || ends.some((end) => end >= 0)) this.ended.push(visit);
  }

  private noteChanges(visit: Visit, lane: number): void {
    const log = this.logs[lane];
    for (let at = this.unread[lane]; at < this.next[lane]; at = log.after(at)) {
      const number = log.number(at);
      if (log.tag(at) === Tag.Barrier) visit.snapshot = number;
      else if (this.changers[number] !== visit) {
        this.changers[number] = visit;
        visit.changed.push(this.outline.probes[number - 1]);
      }
    }
  }
}

export function mergeLogs(...parameters: ConstructorParameters<typeof Merger>): Visits {
  const { started, ended, cutAt } = new Merger(...parameters);
  return { started, ended, cutAt };
}
