// An access is *forward* if its offset is made of positions and unsigned values by sums and products alone. It cannot
// land just before its buffer, so on the CPU the gap after the buffer is all the check that it needs.
import type { ArgumentLayout } from "../argument-layout.js";
import { scalarOf } from "../reflect/types.js";
import { builtInType, qualifiers } from "../syntax/vocabulary.js";
import type { Access, Flows } from "./flows.js";
import { areKnownBut, valuesOf } from "./values.js";

export function forwardAmong<T extends Access>(accesses: readonly T[], flows: Flows, layout: ArgumentLayout): T[] {
  const { code } = flows.program;
  const signed = valuesOf(layout).filter(({ type }) => !scalarOf(type)?.dtype.startsWith("uint"));
  const keepsSign = (name: string): boolean =>
    builtInType.test(name) || qualifiers.has(name) || /^(min|max|sizeof|\w+_cast)$/.test(name);
  const mayNegate = (at: number): boolean =>
    code.isIdentifier(at) ? !code.isMemberName(at) && !keepsSign(code.text(at)) : /^(-|--|-=|~)$/.test(code.text(at));
  return flows.untainted(accesses, {
    isKnownValue: areKnownBut(code, layout, signed),
    isSource: mayNegate,
    followsBranches: false,
  });
}
