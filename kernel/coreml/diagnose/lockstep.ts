// Runs a graph in its own precision and in float32, one op at a time in each, so that only live values take memory.

import type { Device } from "../../device/device.js";
import { isFloat } from "../../graph/dtype.js";
import { copyOf } from "../../graph/evaluate.js";
import { sameShape } from "../../graph/shape.js";
import { releaseWithScope, scoped, Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { inFloat32, widened } from "../passes/float32.js";
import { hasInfinity, WIDE } from "../passes/masks.js";
import { protectFromWrites, writeSlicesInPlace } from "../passes/state.js";
import { numbersOf } from "../run/args.js";
import { Frame, release, retain } from "../run/frame.js";
import type { Body, Graph, Node } from "../run/graph.js";
import { Known, toValue, valuesIn, type Item, type Numeric } from "../run/items.js";
import { scheduleOf, type Step } from "../run/schedule.js";
import { compare } from "./compare.js";
import { HEALTHY, type Health, type Judge } from "./judge.js";

type Both<T> = readonly [own: T, reference: T];

interface Pair {
  readonly items: Both<Item>;
  readonly health: Health;
}

/** Ops that turn the least difference into a large one, as do all that give indices or truth values. */
const DECIDERS = new Set("floor ceil round sign floor_div mod non_maximum_suppression".split(" "));

const RANDOM = /^(random|categorical)/;
/** A NeuralNetwork keeps its constants inside these layers. */
const CONSTANT = /^(fill|loadConstant)/;

const isNumeric = (item: Item): item is Numeric => item instanceof Value || item instanceof Known;
const isTrue = (item: Item): boolean => numbersOf(item)[0] !== 0;
const worstOf = (healths: readonly Health[]): Health =>
  healths.find(({ isSpoilt }) => isSpoilt) ?? healths.find(({ suspect }) => suspect) ?? HEALTHY;

function intoScope(pair: Pair): Pair {
  for (const item of pair.items) valuesIn(retain(item)).forEach(releaseWithScope);
  return pair;
}

/** One graph's run. Its names are distinct, so those of blocks share the two frames. */
class Run {
  readonly #frames: Both<Frame>;
  readonly #sites = new Map<string, { name: string; type: string }>();
  readonly #healths = new Map<string, Health>();

  constructor(
    private readonly graph: Graph,
    device: Device,
    private readonly judge: Judge,
  ) {
    const constant = (name: string): Item => graph.constants.get(name)!;
    this.#frames = [new Frame(device, constant), new Frame(device, constant)];
  }

  /** Its results belong to the scope around the call. */
  block([own, reference]: Both<Body>, inputs: readonly Pair[]): Pair[] {
    if (inputs.length !== own.inputs.length)
      throw new RangeError(`A block of the model takes ${own.inputs.length} values.`);
    try {
      own.inputs.forEach((name, at) => this.#set(name, inputs[at]));
      const twins = scheduleOf(reference);
      scheduleOf(own).forEach((step, at) => {
        scoped(() => this.#step([step, twins[at]]));
        for (const frame of this.#frames) frame.drop(step.releases);
      });
      return own.outputs.map((name) => intoScope(this.#get(name)));
    } finally {
      for (const frame of this.#frames) frame.drop([...own.inputs, ...own.nodes.flatMap(({ outputs }) => outputs)]);
    }
  }

  #get(name: string): Pair {
    const [own, reference] = this.#frames;
    return { items: [own.get(name), reference.get(name)], health: this.#healths.get(name) ?? HEALTHY };
  }

  #set(name: string, { items, health }: Pair): void {
    this.#frames.forEach((frame, side) => frame.set(name, items[side]));
    this.#healths.set(name, health);
  }

  #step(steps: Both<Step>): void {
    const [{ node, uses }, { node: twin }] = steps;
    if ((node.type === "cond" || node.type === "while_loop") && node.blocks.length === 2) {
      const blocks = node.blocks.map((block, at): Both<Body> => [block, twin.blocks[at]]);
      const results = node.type === "cond" ? this.#branch(node, blocks) : this.#loop(node, blocks);
      return node.outputs.forEach((name, at) => this.#set(name, results[at]));
    }
    this.#frames.forEach((frame, side) => frame.execute(steps[side]));
    const inputs = uses.flatMap((name) => this.#healths.get(name) ?? []);
    // A cache is far larger than the part of it that is used, so it is measured only as it is written and sliced.
    if (node.type === "write_state") {
      this.judge.conclude(this.#get(node.inputs.data[0]).health);
      this.#healths.set(node.inputs.input[0], worstOf(inputs));
    } else if (node.type === "read_state") this.#healths.set(node.outputs[0], worstOf(inputs));
    else for (const name of node.outputs) this.#healths.set(name, this.#assess(node, name, inputs));
  }

  #assess(node: Node, name: string, inputs: readonly Health[]): Health {
    // A mask's twin and its rounding are one operation of the model's.
    const shown = name.endsWith(WIDE) ? name.slice(0, -WIDE.length) : name;
    const site = this.#sites.get(shown) ?? this.#sites.set(shown, { name: shown, type: node.type }).get(shown)!;
    const { type } = site;
    const [own, reference] = this.#get(name).items;
    if (!isNumeric(own) || !isNumeric(reference)) return worstOf(inputs);
    const follow = (): Numeric => (this.#frames[1].set(name, widened(own)), own);
    // Either side of a near tie is right. The reference takes the model's, so that what comes later can be compared.
    const decides = DECIDERS.has(type) || (!isFloat(own.dtype) && type !== "cast");
    // A NeuralNetwork's loop is float32 already, and may draw random numbers.
    const follows = RANDOM.test(type) || node.blocks.length > 0 || (decides && !worstOf(inputs).isSpoilt);
    const found = compare(own, follows ? follow() : reference);
    const readsInfinity = (): boolean =>
      CONSTANT.test(type) ||
      Object.values(node.inputs).some((names) => names.some((each) => hasInfinity(this.graph.constants.get(each))));
    const health = this.judge.assess(site, { ...site, dtype: own.dtype, found }, inputs, readsInfinity);
    // A few casts to integers are near ties too, and another shape would not fit what comes next.
    if ((!isFloat(own.dtype) && !health.isSpoilt) || !sameShape(own.shape, reference.shape)) follow();
    return health;
  }

  #branch({ inputs }: Node, [yes, no]: readonly Both<Body>[]): Pair[] {
    const { items, health } = this.#get(inputs.pred[0]);
    if (health.isSpoilt) this.judge.conclude(health);
    return this.block(isTrue(items[0]) ? yes : no, []);
  }

  /** It ends when either side does, since a float16 counter may never get to its end. */
  #loop({ inputs }: Node, [condition, body]: readonly Both<Body>[]): Pair[] {
    const held = (pair: Pair): Pair => (pair.items.forEach(retain), pair);
    const goesOn = (variables: readonly Pair[]): boolean => {
      const [{ items, health }] = this.block(condition, variables);
      if (health.isSpoilt) this.judge.conclude(health);
      return items.every(isTrue);
    };
    let variables = inputs.loop_vars.map((name) => held(this.#get(name)));
    try {
      while (scoped(() => goesOn(variables))) {
        const previous = variables;
        variables = scoped(() => this.block(body, previous).map(held));
        for (const { items } of previous) items.forEach(release);
      }
      return variables.map(intoScope);
    } finally {
      for (const { items } of variables) items.forEach(release);
    }
  }
}

/** Runs the networks of one prediction, and tells the judge of each result. */
export class Lockstep {
  /** The results so far, with which the next stage of a pipeline goes on. */
  readonly #pairs = new Map<Item, Pair>();

  constructor(
    private readonly device: Device,
    private readonly judge: Judge,
  ) {}

  /** Gives the outputs in the model's own precision. They belong to the current scope. */
  run(given: Graph, inputs: ReadonlyMap<string, Numeric>): Map<string, Value> {
    const graph = protectFromWrites(writeSlicesInPlace(given), given.states);
    const pairs = graph.inputs.map((name, at) => this.#input(graph, name, inputs.get(name), at));
    const results = new Run(graph, this.device, this.judge).block([graph, inFloat32(graph)], pairs);
    return new Map(
      results.map((pair, at) => {
        const value = toValue(pair.items[0], this.device);
        this.judge.conclude(pair.health);
        this.#pairs.set(value, pair);
        return [graph.outputs[at], value];
      }),
    );
  }

  #input({ inputDTypes, states }: Graph, name: string, given: Numeric | undefined, at: number): Pair {
    if (!given || !isNumeric(given)) throw new TypeError(`The model needs an array as "${name}".`);
    if (states.includes(name)) return { items: [given, copyOf(widened(given) as Value)], health: HEALTHY };
    const dtype = inputDTypes[at] ?? given.dtype;
    const own = given instanceof Value ? astype(given, dtype) : given.astype(dtype);
    const earlier = this.#pairs.get(given);
    if (earlier && isFloat(dtype) && isFloat(given.dtype)) return { ...earlier, items: [own, earlier.items[1]] };
    const seen = { name, type: "input", dtype, found: compare(own, own) };
    return { items: [own, widened(own)], health: this.judge.assess(seen, seen, [], () => false) };
  }
}
