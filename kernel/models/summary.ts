// A model in a few lines, since layers that are alike share theirs.

import { groupBy } from "../base/group-by.js";
import { formatCount } from "../base/numbers.js";
import { DTYPES } from "../graph/dtype.js";
import { formatShape, sizeOf, type Shape } from "../graph/shape.js";
import type { Module } from "../nn/layers/module.js";
import { QuantizedLayer } from "../nn/layers/quantized.js";
import { FIELDS, type Field } from "../tensor/parameters/owners.js";
import type { Tensor } from "../tensor/tensor.js";

interface Line {
  readonly name: string;
  readonly format: string;
  readonly shape: Shape;
  readonly isFrozen: boolean;
}

const INDEX = /(?<=\.)\d+(?=\.)/;

function linesFor({ name, tensor, layer, isParameter }: Field, trained: ReadonlySet<Tensor>): Line[] {
  if (isParameter) return [{ name, format: tensor.dtype, shape: tensor.shape, isFrozen: !trained.has(tensor) }];
  if (!(layer instanceof QuantizedLayer) || tensor !== layer.levels) return [];
  const format = tensor.dtype === "int8" ? "int8" : "int4";
  return [{ name: name.replace(/levels$/, "weight"), format, shape: [tensor.shape[0], layer.columns], isFrozen: true }];
}

/** Such as "model.layers.0-29.mlp.up_proj.weight". */
function sharedName(lines: readonly Line[]): string {
  const indices = lines.map(({ name }) => Number(INDEX.exec(name)?.[0]));
  const isRun = indices.length > 1 && indices.at(-1)! - indices[0] === indices.length - 1;
  return lines[0].name.replace(INDEX, isRun ? `${indices[0]}-${indices.at(-1)}` : indices.join());
}

export interface Summary {
  readonly name: string;
  /** Such as "1,000 parameters, 10 of them frozen". */
  readonly size: string;
  readonly bytes: number;
  readonly backend: string;
  readonly rows: readonly (readonly [name: string, description: string])[];
}

const describe = ({ format, shape, isFrozen }: Line): string =>
  `${format} ${formatShape(shape)}${isFrozen ? "  frozen" : ""}`;
const countOf = (lines: readonly Line[]): string =>
  formatCount(lines.reduce((sum, { shape }) => sum + sizeOf(shape), 0));

export function summaryOf(model: Module): Summary {
  const fields = Array.from(groupBy(model[FIELDS](), ({ tensor }) => tensor).values(), ([first]) => first);
  const trained = new Set(Object.values(model.parameters()));
  const lines = fields.flatMap((field) => linesFor(field, trained));
  const frozen = lines.filter(({ isFrozen }) => isFrozen);
  const groups = groupBy(lines, (line) => line.name.replace(INDEX, "") + describe(line));
  return {
    name: model.constructor.name,
    size: `${countOf(lines)} parameters${frozen.length > 0 ? `, ${countOf(frozen)} of them frozen` : ""}`,
    bytes: fields.reduce((sum, { tensor }) => sum + tensor.size * DTYPES[tensor.dtype].bytes, 0),
    backend: fields[0].tensor.device.backend,
    rows: Array.from(groups.values(), (alike) => [sharedName(alike), describe(alike[0])]),
  };
}

export function formatSummary({ name, size, rows }: Summary): string {
  const width = Math.max(...rows.map(([path]) => path.length));
  return [`${name} with ${size}`, ...rows.map(([path, rest]) => `  ${path.padEnd(width)}  ${rest}`)].join("\n");
}
