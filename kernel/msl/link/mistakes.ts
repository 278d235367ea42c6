// What a linker refuses. Each error shows both places.
import { groupBy } from "../../base/group-by.js";
import { parameterSpans } from "../reflect/kernels.js";
import { Resolver } from "../reflect/resolver.js";
import { ShaderError, locate } from "../shader-error.js";
import { isFunctionDefinition } from "../syntax/declarations.js";
import { parseParameter } from "../syntax/variables.js";
import { addressSpaces } from "../syntax/vocabulary.js";
import type { Token } from "../token.js";
import { withoutSuffixes } from "./renaming.js";
import { type LinkSymbol, type Symbols, isFunctionConstant } from "./symbols.js";

const keyOf = ({ name, overload }: LinkSymbol): string => `${name} ${overload}`;

function failAtBoth(symbol: LinkSymbol, message: string, other: LinkSymbol, note: string): never {
  const placeOf = ({ program, declaration: { name, head } }: LinkSymbol): Token =>
    program.code.tokens[Math.max(name, head)];
  throw new ShaderError([
    { message: `error: ${withoutSuffixes(message)}`, location: locate(placeOf(symbol)) },
    { message: `note: ${note}`, location: locate(placeOf(other)) },
  ]);
}

export function rejectDuplicates(sources: readonly Symbols[]): void {
  const earlier = new Map<string, LinkSymbol>();
  for (const symbols of sources) {
    const defined = symbols.filter(({ isDefinition }) => isDefinition);
    for (const symbol of defined) {
      const { name, program, declaration, text, linkage } = symbol;
      const other = earlier.get(keyOf(symbol));
      const mayRepeat = linkage !== "external" || declaration.kind !== "function" || declaration.template >= 0;
      if (!other || (mayRepeat && other.text === text)) continue;
      const advice = isFunctionConstant(program.code, declaration)
        ? "declare this function constant alike in both, or rename one"
        : "rename one or remove it. A helper that each source is to have for itself must be static or inline";
      failAtBoth(symbol, `'${name}' is defined in two sources: ${advice}`, other, "the other is here");
    }
    for (const symbol of defined) earlier.set(keyOf(symbol), symbol);
  }
}

/** In one spelling, or undefined where only the compiler could tell. */
function parameterTypes({ program, declaration }: LinkSymbol): (string | undefined)[] {
  const { code } = program;
  const resolver = new Resolver(program);
  return parameterSpans(code, declaration).map((span) => {
    const parameter = declaration.template < 0 ? parseParameter(code, span) : undefined;
    const type = parameter && resolver.dataType(parameter.type, resolver.instantiate(declaration, []));
    if (!type || type.kind === "array") return undefined;
    const { pointers, reference, extents } = parameter.declarator;
    const marks = "*".repeat(pointers + extents.length) + (reference ? "&" : "");
    const words = code.words(parameter.specifiers).filter((word) => addressSpaces.has(word) || word === "const");
    const qualifiers = words.includes("constant") ? ["constant"] : words.sort();
    return marks ? `${[...qualifiers, type.name].join(" ")}${marks}` : type.name;
  });
}

function mayDefine(definition: LinkSymbol, prototype: LinkSymbol): boolean {
  if (definition.name !== prototype.name) return false;
  if (definition.overload === prototype.overload) return true;
  if (withoutSuffixes(definition.overload) === withoutSuffixes(prototype.overload)) return false;
  const [ours, theirs] = [parameterTypes(prototype), parameterTypes(definition)];
  return ours.length === theirs.length && ours.every((type, i) => !type || !theirs[i] || type === theirs[i]);
}

function difference(prototype: LinkSymbol, definition: LinkSymbol): string {
  if (definition.linkage === "internal") return "is static in the source that defines it: remove 'static' there";
  if (withoutSuffixes(keyOf(prototype)) !== withoutSuffixes(keyOf(definition)))
    return "is declared with other parameters than it is defined with: make the two agree";
  const theirs = keyOf(definition).split(/\W+/);
  const type = keyOf(prototype)
    .split(/\W+/)
    .find((word, i) => word !== theirs[i]);
  return `depends on '${type}', which the two sources define differently: give them one definition, in a header`;
}

/** A function that a source uses, where no definition fits any of its declarations there. */
export function rejectMismatches(sources: readonly Symbols[]): void {
  const definitions = groupBy(
    sources.flat().filter(({ declaration }) => isFunctionDefinition(declaration)),
    ({ name }) => withoutSuffixes(name),
  );
  for (const overloads of sources.flatMap((symbols) => [...groupBy(symbols, ({ name }) => name).values()])) {
    const [{ name, program, declaration }] = overloads;
    const candidates = definitions.get(withoutSuffixes(name));
    if (!candidates || overloads.some((each) => each.isDefinition || each.declaration.kind !== "function")) continue;
    if (overloads.some((prototype) => candidates.some((each) => mayDefine(each, prototype)))) continue;
    const { code } = program;
    if (code.where(code.all, (text) => text === code.text(declaration.name)).length > overloads.length)
      failAtBoth(
        overloads[0],
        `'${name}' ${difference(overloads[0], candidates[0])}`,
        candidates[0],
        "it is defined here",
      );
  }
}
