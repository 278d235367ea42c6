// What NeuralNetwork layers share. Most are an op of ML programs with its settings filled in.

import type { Value } from "../../graph/value.js";
import { reshape } from "../../ops/shapes/views.js";
import type { Shape } from "../../graph/shape.js";
import type { Message } from "../format/message.js";
import { OPS } from "../ops/index.js";
import { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { Known, Texts, toValue, type Item } from "../run/items.js";

/** Reads a WeightParams as float32. Quantised ones have a scale for each index along `channelAxis`. */
export type WeightReader = (weights: Message, shape: Shape | undefined, channelAxis?: number) => Value;

/** Its op finds all of the layer's inputs in "values", and the first two in "x" and "y". */
export type Layer = (params: Message, read: WeightReader) => Op;

type Setting = Item | number | boolean | string | readonly number[] | undefined;
export type Settings = Readonly<Record<string, Setting>>;

function itemOf(setting: NonNullable<Setting>): Item {
  if (typeof setting === "string") return new Texts([setting]);
  if (typeof setting !== "object") return new Known("float32", [], [Number(setting)]);
  return Array.isArray(setting) ? Known.integers(setting) : (setting as Item);
}

/** Runs an op on the layer's inputs and on these settings. */
export function call(a: Args, type: string, settings: Settings): ReturnType<Op> {
  const given = Object.entries(settings).flatMap(([name, setting]) =>
    setting === undefined ? [] : [[name, itemOf(setting)] as const],
  );
  const items = new Map(given.map(([name, item]) => [`#${name}`, item]));
  const inputs = { ...a.node.inputs, ...Object.fromEntries(given.map(([name]) => [name, [`#${name}`]])) };
  const { device, runBlock } = a.scope;
  return OPS.get(type)!(
    new Args({ ...a.node, inputs }, { device, runBlock, get: (name) => items.get(name) ?? a.scope.get(name) }),
  );
}

export function callForValue(a: Args, type: string, settings: Settings): Value {
  return toValue(call(a, type, settings) as Item, a.device);
}

/** A layer that is one op. */
export function like(type: string, settingsOf: (params: Message, read: WeightReader) => Settings = () => ({})): Layer {
  return (params, read) => {
    const settings = settingsOf(params, read);
    return (a) => call(a, type, settings);
  };
}

/** Shows `work` the input as [batch, channels, height, width], however many axes come before the last three. */
export function overImages(x: Value, work: (images: Value) => Value): Value {
  const result = work(reshape(x, [-1, ...[1, 1, ...x.shape].slice(-3)]));
  return reshape(result, [...x.shape.slice(0, -3), ...result.shape.slice(1)]);
}

export function onImages(type: string, settings: Settings): Op {
  return (a) => overImages(a.x, (x) => callForValue(a, type, { ...settings, x }));
}

/** Top, bottom, left and right. */
export function bordersOf(amounts: Message): number[] {
  const edges = amounts
    .children("borderAmounts")
    .flatMap((edge) => [edge.number("startEdgeSize"), edge.number("endEdgeSize")]);
  return edges.length > 0 ? edges : [0, 0, 0, 0];
}

/** A repeated field, or its default if it is empty. */
export function listOr(params: Message, name: string, otherwise: number[]): number[] {
  const list = params.numbers(name);
  return list.length > 0 ? list : otherwise;
}
