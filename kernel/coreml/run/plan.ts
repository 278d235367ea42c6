// Runs a graph once for some input shapes, and keeps its device work, so that later runs only queue that work again.
//
// A decoder's shapes change with every token, though few of its steps notice. So a plan can be made from an earlier
// one. Whatever differs between the two is "varying", and the steps that read something varying are "live": they are
// planned again in each run, between stretches of recorded commands.

import { uninterrupted } from "../../base/interrupts.js";
import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { DTYPES, type DType } from "../../graph/dtype.js";
import { inheritChecks } from "../../graph/checks.js";
import { recorder } from "../../graph/commands.js";
import { asStrided, copyOf, evaluate, fill } from "../../graph/evaluate.js";
import { scoped, Value } from "../../graph/value.js";
import { detach } from "../../ops/shapes/views.js";
import { sameShape, sizeOf, type Shape } from "../../graph/shape.js";
import { Frame, retain } from "./frame.js";
import type { Graph } from "./graph.js";
import { Known, toValue, type Item, type Numeric } from "./items.js";
import { Journal, Pool, type Entry, type Submit } from "./journal.js";
import { Port } from "./port.js";
import { scheduleOf, type Step } from "./schedule.js";

const SPOILT_STATE = " That prediction has spoilt its state: reset it, or write all of its arrays.";

/** All that planning can see of a value. */
interface Outline {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly data: readonly number[] | undefined;
}

/** A value that is the same in outline in every run, though its buffer is another. */
interface Link {
  readonly name: string;
  readonly outline: Outline;
  readonly port: Port | undefined;
}

interface Stretch {
  readonly recorded: Entry[];
  live?: Step;
  /** The live step's results that recorded work reads. */
  readonly links: Link[];
}

export interface RunOptions {
  readonly submit?: Submit;
  /** Asked when the work is ready to be queued. If it says no, the run has no effect and no results. */
  readonly proceed?: () => boolean;
  /** A state is neither the old one nor the new one from `begin` until `end`. */
  readonly change?: { readonly begin: () => void; readonly end: () => void };
  /** Spares the work of reporting indices that are out of range, for a caller that knows there are none. */
  readonly unchecked?: boolean;
}

export type Inputs = ReadonlyMap<string, Numeric>;
/** The caller releases the values. */
export type Results = Map<string, Value>;

function outlineOf(item: Item): Outline | undefined {
  if (item instanceof Known) return item;
  return item instanceof Value ? { dtype: item.dtype, shape: item.shape, data: undefined } : undefined;
}

function fits(outline: Outline | undefined, item: Item): boolean {
  if (!outline || !(item instanceof Value || item instanceof Known) || !sameShape(outline.shape, item.shape))
    return false;
  const { data } = outline;
  return item instanceof Known ? !!data && item.data.every((x, index) => Object.is(x, data[index])) : !data;
}

/** One run's own things. */
interface Run {
  readonly journal: Journal;
  readonly frame: Frame;
  readonly results: Results;
  /** Values that ports point to, which must last until the work is queued. */
  readonly linked: Value[];
}

export class Plan {
  /** False if the work turned out to depend on the inputs' elements. */
  repeatable = true;
  readonly #pool = new Pool();
  readonly #passing = new Pool();
  readonly #outlines = new Map<string, Outline | undefined>();
  readonly #varying = new Set<string>();
  /** What live steps read of the recorded work's results. */
  readonly #fixed = new Map<string, Item>();
  readonly #inputs: Link[] = [];
  readonly #outputs: Link[] = [];
  readonly #stretches: Stretch[] = [];

  constructor(
    private readonly graph: Graph,
    private readonly device: Device,
  ) {}

  suits(inputs: Inputs): boolean {
    return this.#inputs.every(({ name, outline }) => fits(outline, inputs.get(name)!));
  }

  /** How many of these inputs have another shape than when it was made. */
  countReshaped(inputs: Inputs): number {
    return [...inputs].filter(([name, { shape }]) => !sameShape(shape, this.#outlines.get(name)!.shape)).length;
  }

  /** The first run, which makes the plan. Undefined if it did not proceed. */
  record(inputs: Inputs, earlier: Plan | undefined, options: RunOptions): Results | undefined {
    const { graph, device } = this;
    const steady = new Frame(device, (name) => graph.constants.get(name)!);
    const classify = (name: string, item: Item): Outline | undefined => {
      const outline = outlineOf(item);
      this.#outlines.set(name, outline);
      const varies = earlier && (earlier.#varying.has(name) || !fits(earlier.#outlines.get(name), item));
      if (varies) this.#varying.add(name);
      return varies ? undefined : outline;
    };
    const link = (name: string, item: Item, links: Link[], run: Run): void => {
      const outline = classify(name, item);
      if (!outline) return;
      const port = item instanceof Value ? new Port(device, item.byteLength) : undefined;
      links.push({ name, outline, port });
      this.#connect(links.at(-1)!, item, run);
      scoped(() =>
        steady.set(
          name,
          port ? new Value(device, outline.dtype, outline.shape, { kind: "stored", buffer: port }) : item,
        ),
      );
      run.frame.drop([name]);
    };
    const beginStretch = (): Stretch => this.#stretches[this.#stretches.push({ recorded: [], links: [] }) - 1];

    return this.#run(inputs, options, (run) => {
      const { journal, frame } = run;
      for (const [name, item] of inputs) {
        frame.set(name, item);
        link(name, item, this.#inputs, run);
      }
      let stretch = beginStretch();
      for (const step of scheduleOf(graph)) {
        journal.node = step.node;
        journal.recording = stretch.recorded;
        if (step.uses.some((name) => this.#varying.has(name))) {
          for (const name of step.uses) if (!this.#varying.has(name)) this.#fix(name, steady.get(name));
          journal.recording = undefined;
          frame.execute(step);
          stretch.live = step;
          for (const name of step.node.outputs) link(name, frame.get(name), stretch.links, run);
          stretch = beginStretch();
        } else {
          steady.execute(step);
          for (const name of step.node.outputs) this.#outlines.set(name, outlineOf(steady.get(name)));
        }
        frame.drop(step.releases);
        steady.drop(step.releases);
      }
      journal.recording = stretch.recorded;
      for (const name of graph.outputs.filter((output) => !this.#varying.has(output))) {
        scoped(() => {
          const value = toValue(steady.get(name), device);
          const port = new Port(device, value.byteLength);
          this.#outputs.push({ name, outline: outlineOf(value)!, port });
          port.target = this.#addResult(run, name, value);
          fill(port, value);
        });
      }
      journal.recording = undefined;
      return true;
    });
  }

  /** "stale" if a value that was steady has changed. Nothing has then run, and the plan has to be made again. */
  replay(inputs: Inputs, options: RunOptions): Results | undefined | "stale" {
    let isStale = false;
    const results = this.#run(inputs, options, (run) => {
      const { journal, frame } = run;
      for (const [name, item] of inputs) if (this.#varying.has(name)) frame.set(name, item);
      for (const link of this.#inputs) this.#connect(link, inputs.get(link.name)!, run);
      for (const { name, outline, port } of this.#outputs) port!.target = this.#addResult(run, name, outline);
      for (const { recorded, live, links } of this.#stretches) {
        journal.repeat(recorded);
        if (!live) continue;
        journal.node = live.node;
        frame.execute(live);
        for (const link of links) {
          const item = frame.get(link.name);
          isStale = !fits(link.outline, item);
          if (isStale) return false;
          this.#connect(link, item, run);
          frame.drop([link.name]);
        }
        frame.drop(live.releases);
      }
      return true;
    });
    return isStale ? "stale" : results;
  }

  dispose(): void {
    this.#pool.dispose();
    this.#passing.dispose();
  }

  #run(
    inputs: Inputs,
    { submit, proceed, unchecked, change }: RunOptions,
    work: (run: Run) => boolean,
  ): Results | undefined {
    const { graph, device } = this;
    this.#passing.recycle();
    const journal = new Journal(this.#pool, this.#passing, submit, change?.begin);
    // A step may store a view that it is given, in memory that lasts only for this run. So it gets a view of its own.
    const lookUp = (name: string): Item => {
      const item = this.#fixed.get(name)!;
      return item instanceof Value && item.form.kind !== "stored"
        ? new Value(device, item.dtype, item.shape, item.form)
        : item;
    };
    const run: Run = { journal, frame: new Frame(device, lookUp), results: new Map(), linked: [] };
    let isQueued = false;
    try {
      const isPlanned = recorder.during(journal, () => {
        if (!work(run)) return false;
        for (const name of graph.outputs.filter((output) => this.#varying.has(output))) {
          scoped(() => {
            const value = toValue(run.frame.get(name), device);
            fill(this.#addResult(run, name, value), value);
          });
        }
        return true;
      });
      this.repeatable &&= journal.repeatable;
      if (!isPlanned || proceed?.() === false) return undefined;
      const given = [...inputs.values()].filter((input) => input instanceof Value);
      const advice = graph.states.length > 0 ? SPOILT_STATE : "";
      const checks = unchecked ? [] : [...inheritChecks(given), ...journal.checks(advice)];
      for (const result of run.results.values()) result.checks = checks;
      if (graph.states.length === 0) journal.flush();
      else {
        uninterrupted(() => {
          change?.begin();
          if (!unchecked) for (const name of graph.states) (inputs.get(name) as Value).checks = checks;
          journal.flush();
          change?.end();
        });
      }
      isQueued = true;
      return run.results;
    } finally {
      recorder.during(journal, () => {
        run.frame.clear();
        for (const value of run.linked) value.release();
      });
      if (!isQueued) for (const result of run.results.values()) result.release();
      for (const { port } of [...this.#inputs, ...this.#outputs]) if (port) port.target = undefined;
    }
  }

  #connect({ port }: Link, item: Item, { linked }: Run): void {
    if (!port) return;
    scoped(() => {
      // A port that led to another would hide from the recorded work that it reads a state.
      const value = evaluate(item as Value) instanceof Port ? copyOf(item as Value) : (item as Value);
      port.target = evaluate(value);
      linked.push(value.retain());
    });
  }

  #fix(name: string, item: Item): void {
    if (this.#fixed.has(name)) return;
    if (item instanceof Value && item.form.kind === "computed") asStrided(item);
    // Its own view, for the same reason as in `#run`: later recorded work may store the original.
    scoped(() => {
      const own = item instanceof Value && item.form.kind !== "stored" ? detach(item) : item;
      this.#fixed.set(name, this.graph.constants.has(name) ? item : retain(own));
    });
  }

  #addResult({ results }: Run, name: string, { dtype, shape }: Pick<Outline, "dtype" | "shape">): Buffer {
    const buffer = this.device.scratch(sizeOf(shape) * DTYPES[dtype].bytes);
    results.set(
      name,
      scoped(() => new Value(this.device, dtype, shape, { kind: "stored", buffer }).retain()),
    );
    return buffer;
  }
}
