// Makes nodes of layers. A layer may overwrite a blob, even from inside a branch or a loop, while a graph's values are
// defined once. So each write gets a new name, and blocks hand out the blobs that other networks use.

import type { Value } from "../../graph/value.js";
import { reshape } from "../../ops/shapes/views.js";
import type { Message } from "../format/message.js";
import { Names, type Body, type Node, type Op } from "../run/graph.js";
import { Known, Texts, type Item } from "../run/items.js";
import { branch, BREAKS, checkWritten, CONTINUES, GOES_ON, loop } from "./control.js";
import { allLayers, kindOf, LAYERS, networksIn } from "./kinds.js";
import type { WeightReader } from "./layer.js";

/** A blob of our own, for how the innermost loop's turn has ended. */
const ENDING = "\0ending";
const ENDINGS: Readonly<Record<string, number>> = { loopBreak: BREAKS, loopContinue: CONTINUES };

/** Whether it may end a turn of the loop around it. */
function mayLeave(layer: Message): boolean {
  const kind = kindOf(layer);
  return kind in ENDINGS || (kind === "branch" && networksIn(layer).flat().some(mayLeave));
}

/** The blobs that more than one network names. `outer` are those that the outermost has beside its layers'. */
function sharedBlobs(outermost: readonly Message[], outer: readonly string[]): Set<string> {
  const [seen, shared] = [new Set<string>(), new Set<string>()];
  const visit = (layers: readonly Message[], others: readonly string[] = []): void => {
    const own = layers.flatMap((layer) => [
      ...layer.texts("input"),
      ...layer.texts("output"),
      ...(kindOf(layer) === "loop" ? [layer.child("loop").text("conditionVar")] : []),
    ]);
    for (const blob of new Set([...own, ...others])) (seen.has(blob) ? shared : seen).add(blob);
    for (const inner of layers.flatMap(networksIn)) visit(inner);
  };
  visit(outermost, outer);
  return shared;
}

/** A NeuralNetwork has no scalars: they are vectors of one element. */
function asVector(item: Item): Item {
  if ((item as Value).shape.length > 0) return item;
  return item instanceof Known ? new Known(item.dtype, [1], item.data) : reshape(item as Value, [1]);
}

export class Builder {
  nodes: Node[] = [];
  readonly constants = new Map<string, Item>();
  /** The value that each blob holds at this point. */
  #current = new Map<string, string>();
  /** The values that may turn out never to have been written. */
  readonly #doubtful = new Set<string>();
  readonly #names = new Names();
  readonly #shared: ReadonlySet<string>;

  constructor(
    layers: readonly Message[],
    outer: readonly string[],
    private readonly read: WeightReader,
  ) {
    this.#shared = sharedBlobs(layers, outer);
  }

  define(blob: string): string {
    return this.#current.set(blob, this.#names.fresh(blob)).get(blob)!;
  }

  /** The value of a blob that is read from outside the layers. */
  result(blob: string): string {
    if (this.#doubtful.has(this.#resolve(blob))) this.addNode("output", (a) => a.item("x"), [blob], [blob]);
    return this.#resolve(blob);
  }

  addNode(type: string, op: Op, from: readonly string[], to: readonly string[]): void {
    const values = from.map((blob) => this.#resolve(blob));
    const checked: Op = (a) => (a.items("values").forEach(checkWritten), op(a));
    const run = values.some((value) => this.#doubtful.has(value)) ? checked : op;
    this.#add(type, run, { values, x: values.slice(0, 1), y: values.slice(1, 2) }, to, []);
  }

  addLayers(layers: readonly Message[]): void {
    for (const [index, layer] of layers.entries()) {
      this.#addLayer(layer);
      if (!mayLeave(layer)) continue;
      const rest = layers.slice(index + 1);
      if (kindOf(layer) === "branch" && rest.length > 0) this.#addBranch(ENDING, [[], rest]);
      return;
    }
  }

  #addLayer(layer: Message): void {
    const kind = kindOf(layer);
    const [params, from] = [layer.child(kind), layer.texts("input")];
    try {
      if (kind === "branch") this.#addBranch(from[0] ?? "", networksIn(layer));
      else if (kind === "loop") this.#addLoop(params, from, networksIn(layer));
      else if (kind in ENDINGS) {
        if (!this.#current.has(ENDING)) throw new Error("it is not in a loop's body");
        this.#current.set(ENDING, this.#number(ENDINGS[kind]));
      } else {
        const run = LAYERS.get(kind)!(params, this.read);
        this.addNode(kind, (a) => [run(a)].flat().map(asVector), from, layer.texts("output"));
      }
    } catch (cause) {
      throw new Error(`its ${kind} layer "${layer.text("name")}" is damaged: ${(cause as Error).message}`, { cause });
    }
  }

  #addBranch(condition: string, sides: readonly Message[][]): void {
    const x = [this.#resolve(condition)];
    const leaves = sides.flat().some(mayLeave) && this.#current.has(ENDING);
    const blobs = [...this.#writtenBy(sides), ...(leaves ? [ENDING] : [])];
    const blocks = sides.map((layers) =>
      this.#block([], () => (this.addLayers(layers), blobs.map((blob) => this.#held(blob)))),
    );
    this.#add("branch", branch, { x }, blobs, blocks);
  }

  #addLoop(params: Message, from: readonly string[], [test, body]: readonly Message[][]): void {
    const blobs = this.#writtenBy([test, body]);
    const after = (verdict: string): string[] => [verdict, ...blobs.map((blob) => this.#held(blob))];
    const blocks = [
      this.#block(blobs, () => {
        this.#current.delete(ENDING);
        this.addLayers(test);
        return after(test.length > 0 ? this.#resolve(params.text("conditionVar")) : this.#number(1));
      }),
      this.#block(blobs, () => {
        this.#current.set(ENDING, this.#number(GOES_ON));
        this.addLayers(body);
        return after(this.#resolve(ENDING));
      }),
    ];
    const turns = params.number("maxLoopIterations") || (test.length > 0 ? Infinity : 0);
    const inputs = { x: from.map((blob) => this.#resolve(blob)), variables: blobs.map((blob) => this.#held(blob)) };
    this.#add("loop", loop(turns), inputs, blobs, blocks);
  }

  /** `fill` adds its nodes, and gives its results. */
  #block(blobs: readonly string[], fill: () => string[]): Body {
    const [nodes, current] = [this.nodes, this.#current];
    [this.nodes, this.#current] = [[], new Map(current)];
    const inputs = blobs.map((blob) => this.define(blob));
    for (const input of inputs) this.#doubtful.add(input);
    const block = { inputs, outputs: fill(), nodes: this.nodes };
    [this.nodes, this.#current] = [nodes, current];
    return block;
  }

  #add(type: string, run: Op, inputs: Node["inputs"], to: readonly string[], blocks: readonly Body[]): void {
    const outputs = to.map((blob) => this.define(blob));
    if (blocks.length > 0) for (const output of outputs) this.#doubtful.add(output);
    this.nodes.push({ type, run, inputs, outputs, dtypes: to.map(() => "float32"), blocks });
  }

  #writtenBy(networks: readonly Message[][]): string[] {
    const written = new Set(allLayers(networks.flat()).flatMap((layer) => layer.texts("output")));
    return [...written].filter((blob) => this.#shared.has(blob));
  }

  #resolve(blob: string): string {
    if (!this.#current.has(blob)) throw new Error(`it uses "${blob}" before any layer makes it`);
    return this.#current.get(blob)!;
  }

  #held(blob: string): string {
    return this.#current.get(blob) ?? this.#constant(new Texts([blob]));
  }

  #number(x: number): string {
    return this.#constant(new Known("float32", [1], [x]));
  }

  #constant(item: Item): string {
    const name = this.#names.fresh("\0constant");
    this.constants.set(name, item);
    return name;
  }
}
