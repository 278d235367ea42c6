// Drafts a model's steps for some input shapes, and keeps them as a plan.
//
// A decoder's shapes change with every token, though few of its steps notice. So a prediction can be drafted from an
// earlier one. Whatever differs between the two is "varying", and the steps that read something varying are "live":
// they are drafted again in each run, for the plan's gaps.

import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { recorder } from "../../graph/commands.js";
import { Draft } from "../../graph/draft.js";
import { asStrided, evaluate } from "../../graph/evaluate.js";
import { GappedPlan, type Queue } from "../../graph/gapped-plan.js";
import type { Outline } from "../../graph/primitive.js";
import { Placeholder } from "../../graph/recording.js";
import { sameShape } from "../../graph/shape.js";
import { Trace } from "../../graph/trace.js";
import { scoped, Value } from "../../graph/value.js";
import { detach } from "../../ops/shapes/views.js";
import { Frame, retain } from "./frame.js";
import type { Graph, Node } from "./graph.js";
import { Known, toValue, valuesIn, type Item, type Numeric } from "./items.js";
import { scheduleOf, type Step } from "./schedule.js";

export type Inputs = ReadonlyMap<string, Numeric>;

/** The name that a node's commands go by. */
export type Labeller = (node: Node) => string;

/** All that drafting can see of a value. */
interface Sketch extends Outline {
  readonly data?: readonly number[];
}

/** An input or a live step's result that has the same sketch in every run, and so can be read by the plan. */
interface Link {
  readonly name: string;
  readonly sketch: Sketch;
  readonly buffer: Buffer | undefined;
}

interface LiveStep {
  readonly step: Step;
  readonly links: readonly Link[];
  /** Most only work out positions on the host, and need no gap. */
  readonly hasGap: boolean;
}

export interface Output extends Outline {
  readonly name: string;
}

/** A run of which nothing has been queued. */
export interface Drafted {
  readonly outputs: readonly Output[];
  prepare(): Queue;
}

function sketchOf(item: Item): Sketch | undefined {
  if (item instanceof Known) return item;
  return item instanceof Value ? { dtype: item.dtype, shape: item.shape } : undefined;
}

function fits(sketch: Sketch | undefined, item: Item): boolean {
  if (!sketch || !(item instanceof Value || item instanceof Known) || !sameShape(sketch.shape, item.shape))
    return false;
  const { data } = sketch;
  return item instanceof Known ? !!data && item.data.every((x, index) => Object.is(x, data[index])) : !data;
}

export class Prediction {
  /** Undefined if the model needs the device's numbers to go on. */
  #plan: GappedPlan | undefined;
  readonly #sketches = new Map<string, Sketch | undefined>();
  readonly #varying = new Set<string>();
  /** What live steps read of the plan's results. */
  readonly #fixed = new Map<string, Item>();
  readonly #inputs: Link[] = [];
  readonly #outputs: Output[] = [];
  readonly #liveSteps: LiveStep[] = [];

  constructor(
    private readonly graph: Graph,
    private readonly device: Device,
    private readonly labelOf: Labeller,
  ) {}

  get isPlanned(): boolean {
    return this.#plan !== undefined;
  }

  suits(inputs: Inputs): boolean {
    return this.#inputs.every(({ name, sketch }) => fits(sketch, inputs.get(name)!));
  }

  /** How many of these inputs have another shape than when it was made. */
  countReshaped(inputs: Inputs): number {
    return [...inputs].filter(([name, { shape }]) => !sameShape(shape, this.#sketches.get(name)!.shape)).length;
  }

  /** Makes the plan, and drafts its first run. Undefined if there can be no plan. */
  record(inputs: Inputs, earlier: Prediction | undefined): Drafted | undefined {
    const { graph, device } = this;
    const [draft, gaps] = [new Draft(), new Draft()];
    const [steady, frame] = [new Frame(device, (name) => graph.constants.get(name)!), this.#liveFrame()];
    const shared = new Set<Buffer>();
    /** Moves a value from the live steps' frame to the plan's, unless it varies. */
    const link = (name: string): Link[] => {
      const item = frame.get(name);
      const sketch = sketchOf(item);
      this.#sketches.set(name, sketch);
      if (earlier && (earlier.#varying.has(name) || !fits(earlier.#sketches.get(name), item))) this.#varying.add(name);
      if (this.#varying.has(name)) return [];
      const buffer = item instanceof Value ? new Placeholder(device, item.byteLength) : undefined;
      const { dtype, shape } = sketch!;
      scoped(() => steady.set(name, buffer ? new Value(device, dtype, shape, { kind: "stored", buffer }) : item));
      return [{ name, sketch: sketch!, buffer }];
    };
    const recordLive = (step: Step): void => {
      for (const name of step.uses.filter((each) => !this.#varying.has(each))) {
        for (const buffer of this.#fix(name, steady.get(name))) if (draft.claim(buffer)) shared.add(buffer);
      }
      const count = gaps.commands.length;
      const links = recorder.during(gaps, () => {
        this.#execute(step, frame, gaps);
        const own = step.node.outputs.flatMap(link);
        for (const each of own) deliver(each, frame, gaps);
        return own;
      });
      for (const { buffer } of links) if (buffer) shared.add(buffer);
      const hasGap = gaps.commands.length > count;
      if (hasGap) for (const each of [draft, gaps]) each.cut();
      this.#liveSteps.push({ step, links, hasGap });
    };

    for (const [name, item] of inputs) {
      frame.set(name, item);
      this.#inputs.push(...link(name));
    }
    let outputs: Output[] | undefined;
    try {
      outputs = draft.attempt(() => {
        for (const step of scheduleOf(graph)) {
          if (step.uses.some((name) => this.#varying.has(name))) {
            const count = draft.events.length;
            recordLive(step);
            // The order in which random numbers are taken must not depend on which steps are live.
            if (draft.events.length > count) draft.abandon();
          } else {
            this.#execute(step, steady, draft);
            for (const name of step.node.outputs) this.#sketches.set(name, sketchOf(steady.get(name)));
          }
          frame.drop(step.releases);
          steady.drop(step.releases);
        }
        this.#outputs.push(...this.#addOutputs(false, steady, draft));
        return recorder.during(gaps, () => this.#addOutputs(true, frame, gaps));
      });
    } catch (error) {
      if (!gaps.isAbandoned) throw error;
    } finally {
      frame.clear();
    }
    if (!outputs) return undefined;
    const buffers = this.#inputs.flatMap(({ buffer }) => buffer ?? []);
    this.#plan = new GappedPlan(device, draft, buffers, [...shared], graph.states.length > 0);
    return this.#drafted(inputs, gaps, outputs);
  }

  /** Undefined if something that was steady has changed, so that the plan has to be made again. */
  redraft(inputs: Inputs): Drafted | undefined {
    if (!this.#plan!.isCurrent) return undefined;
    const gaps = new Draft();
    if (this.#varying.size === 0) return this.#drafted(inputs, gaps, []);
    const frame = this.#liveFrame();
    try {
      const outputs = gaps.attempt(() => {
        for (const [name, item] of inputs) if (this.#varying.has(name)) frame.set(name, item);
        for (const { step, links, hasGap } of this.#liveSteps) {
          const count = gaps.commands.length;
          this.#execute(step, frame, gaps);
          for (const link of links) {
            if (!fits(link.sketch, frame.get(link.name))) return undefined;
            deliver(link, frame, gaps);
          }
          if (hasGap) gaps.cut();
          else if (gaps.commands.length > count) return undefined;
          frame.drop(step.releases);
        }
        return this.#addOutputs(true, frame, gaps);
      });
      return outputs && gaps.events.length === 0 ? this.#drafted(inputs, gaps, outputs) : undefined;
    } finally {
      frame.clear();
    }
  }

  dispose(): void {
    this.#plan?.dispose();
  }

  #drafted(inputs: Inputs, gaps: Draft, varying: readonly Output[]): Drafted {
    const buffers = this.#inputs.flatMap(({ name, buffer }) => (buffer ? evaluate(inputs.get(name) as Value) : []));
    return { outputs: [...this.#outputs, ...varying], prepare: () => this.#plan!.prepare(buffers, gaps) };
  }

  #execute(step: Step, frame: Frame, draft: Draft): void {
    draft.operation = this.labelOf(step.node);
    frame.execute(step);
  }

  #addOutputs(varying: boolean, frame: Frame, draft: Draft): Output[] {
    draft.operation = OUTPUTS;
    return this.graph.outputs
      .filter((name) => this.#varying.has(name) === varying)
      .map((name) =>
        scoped(() => {
          const value = toValue(frame.get(name), this.device);
          draft.addOutput(value);
          return { name, dtype: value.dtype, shape: value.shape };
        }),
      );
  }

  #liveFrame(): Frame {
    // A step may store a view that it is given, in memory that lasts only for this run. So it gets a view of its own.
    return new Frame(this.device, (name) => {
      const item = this.#fixed.get(name)!;
      return item instanceof Value && item.form.kind !== "stored"
        ? new Value(this.device, item.dtype, item.shape, item.form)
        : item;
    });
  }

  /** Keeps a steady value for live steps. Gives the buffers that they may then read. */
  #fix(name: string, item: Item): Buffer[] {
    if (this.#fixed.has(name)) return [];
    if (item instanceof Value && item.form.kind === "computed") asStrided(item);
    // Its own view, since the plan's later steps may store the original.
    scoped(() => {
      const own = item instanceof Value && item.form.kind !== "stored" ? detach(item) : item;
      this.#fixed.set(name, this.graph.constants.has(name) ? item : retain(own));
    });
    return valuesIn(this.#fixed.get(name)).flatMap((value) => new Trace(value).buffers);
  }
}

/** The label of the commands that store a model's outputs. */
export const OUTPUTS = "outputs";

function deliver({ name, buffer }: Link, frame: Frame, gaps: Draft): void {
  if (buffer) scoped(() => gaps.deliver(frame.get(name) as Value, buffer));
  frame.drop([name]);
}
