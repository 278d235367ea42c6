import type { ArgumentLayout } from "../argument-layout.js";
import type { DataType } from "../reflect/types.js";
import type { Code } from "../syntax/code.js";
import type { Taint } from "./data-flow.js";

/** An argument that is passed by value, or a field of one, and its place among a dispatch's constants. */
export interface Value {
  readonly parameter: string;
  readonly field?: string;
  readonly offset: number;
  readonly type: DataType;
}

export function valuesOf({ placements }: ArgumentLayout): Value[] {
  return placements.flatMap(({ parameter, form, offset }): Value[] => {
    const type = form === "value" && parameter.kind === "buffer" ? parameter.data! : undefined;
    if (type?.kind !== "struct") return type ? [{ parameter: parameter.name, offset, type }] : [];
    return type.fields.map((each) => ({
      parameter: parameter.name,
      field: each.name,
      offset: offset + each.offset,
      type: each.type,
    }));
  });
}

/** Takes a kernel's arguments that are passed by value as clean, but for the `tainted` ones. */
export function areKnownBut(code: Code, layout: ArgumentLayout, tainted: readonly Value[]): Taint["isKnownValue"] {
  const names = new Set(valuesOf(layout).map(({ parameter }) => parameter));
  return ({ name, statement }, at) => {
    const field = code.text(at + 1) === "." ? code.text(at + 2) : undefined;
    const isMeant = (value: Value): boolean =>
      value.parameter === name && (!value.field || !field || value.field === field);
    return !statement && names.has(name) && !tainted.some(isMeant);
  };
}
