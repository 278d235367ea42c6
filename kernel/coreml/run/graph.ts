// A model as steps that can be run. ML programs and NeuralNetworks both take this form.

import type { DType } from "../../graph/dtype.js";
import type { Args } from "./args.js";
import type { Item } from "./items.js";

export type Op = (args: Args) => Item | readonly Item[];

export interface Node {
  readonly type: string;
  readonly run: Op;
  /** The names of the values that each parameter takes. */
  readonly inputs: Readonly<Record<string, readonly string[]>>;
  readonly outputs: readonly string[];
  /** What each output is converted to, where the model says. */
  readonly dtypes: readonly (DType | undefined)[];
  readonly blocks: readonly Body[];
  /** For a node into which writes of state have been merged. */
  readonly hasWrites?: true;
}

export interface Body {
  readonly inputs: readonly string[];
  readonly nodes: readonly Node[];
  readonly outputs: readonly string[];
}

export interface Graph extends Body {
  readonly constants: ReadonlyMap<string, Item>;
  /** What each input is converted to, where the model says. */
  readonly inputDTypes: readonly (DType | undefined)[];
  /** Those of the inputs that are states. */
  readonly states: readonly string[];
}

const uses = new WeakMap<Node, readonly string[]>();

/** The values that a node reads, its blocks included. */
export function usesOf(node: Node): readonly string[] {
  if (!uses.has(node)) uses.set(node, findUses(node));
  return uses.get(node)!;
}

function findUses({ inputs, blocks }: Node): string[] {
  const captured = blocks.flatMap((block) => {
    const own = new Set([...block.inputs, ...block.nodes.flatMap((node) => node.outputs)]);
    return [...block.nodes.flatMap(usesOf), ...block.outputs].filter((name) => !own.has(name));
  });
  return [...Object.values(inputs).flat(), ...captured];
}

export function allNodes({ nodes }: Body): Node[] {
  return nodes.flatMap((node) => [node, ...node.blocks.flatMap(allNodes)]);
}

export function writesState(node: Node): boolean {
  return node.type === "write_state" || node.hasWrites || node.blocks.some((block) => block.nodes.some(writesState));
}

/** For each value, the nodes that read it. */
export function consumersOf({ nodes }: Body): Map<string, Node[]> {
  const consumers = new Map<string, Node[]>();
  for (const node of nodes) {
    for (const name of usesOf(node)) {
      if (!consumers.get(name)?.push(node)) consumers.set(name, [node]);
    }
  }
  return consumers;
}

/** Tells whether one node reads a value, and nothing else needs it, so that the value may be merged away. */
export function readOnceIn(body: Body): (name: string) => boolean {
  const consumers = consumersOf(body);
  return (name) => consumers.get(name)?.length === 1 && !body.outputs.includes(name);
}

export function producersOf({ nodes }: Body): Map<string, Node> {
  return new Map(nodes.flatMap((node) => node.outputs.map((name) => [name, node])));
}

/** Of the inputs and the nodes' results, where the model says. */
export function dtypesOf({ inputs, inputDTypes, nodes }: Graph): Map<string, DType | undefined> {
  const dtypes = new Map(inputs.map((name, at) => [name, inputDTypes[at]]));
  for (const node of nodes) node.outputs.forEach((name, at) => dtypes.set(name, node.dtypes[at]));
  return dtypes;
}

/** Gives each definition a name of its own, since a model may define one name in several blocks. */
export class Names {
  readonly #taken = new Set<string>();

  fresh(wanted: string): string {
    let name = wanted;
    for (let count = this.#taken.size; this.#taken.has(name); count++) name = `${wanted}#${count}`;
    this.#taken.add(name);
    return name;
  }
}
