import { fail } from "../shader-error.js";
import type { Token } from "../token.js";
import { builtInType, textureType, words } from "./vocabulary.js";

const maxDepth = 256;
const closers = new Map([
  ["(", ")"],
  ["[", "]"],
  ["{", "}"],
]);

const libraryTemplates = words(`
  template static_cast reinterpret_cast const_cast as_type vec packed_vec matrix array atomic uniform numeric_limits
  simdgroup_matrix make_filled_simdgroup_matrix integral_constant bool_constant declval void_t initializer_list`);
const libraryTrait =
  /^((is|remove|add|make|has)_\w+|enable_if|conditional|_?conjunction|_?disjunction|__is_\w+|negation|decay|common_type|vec_elements)(_[tv])?$/;

/** The names that `template <...>` declares. Only these can tell a template's `<` from a comparison. */
function declaredTemplates(tokens: readonly Token[]): Set<string> {
  const names = new Set<string>();
  tokens.forEach((token, start) => {
    if (token.text !== "template" || tokens[start + 1]?.text !== "<") return;
    let angles = 0;
    let brackets = 0;
    let name = "";
    for (let at = start + 1; at < tokens.length && at < start + 1000; at++) {
      const { text, kind } = tokens[at];
      const outermost = angles <= 0 && brackets === 0;
      if (
        outermost &&
        /^[(={;:]$|^operator$/.test(text) &&
        !/^(decltype|__attribute__|alignas)$/.test(tokens[at - 1].text)
      ) {
        if (text !== "operator") names.add(name);
        break;
      }
      if (text === "(" || text === "[") brackets++;
      else if (text === ")" || text === "]") brackets--;
      else if (brackets === 0) angles += text === "<" ? 1 : text === ">" ? -1 : text === ">>" ? -2 : 0;
      if (outermost && kind === "identifier") name = text;
    }
  });
  return names;
}

/** Pairs brackets, and splits each `>>` that closes two templates. */
export function pairBrackets(input: readonly Token[]): { tokens: Token[]; partners: number[] } {
  const declared = declaredTemplates(input);
  const tokens: Token[] = [];
  const partners: number[] = [];
  const open: number[] = [];
  const innermost = (depth = 1): string | undefined => tokens[open[open.length - depth]]?.text;

  function opensTemplate(at: number): boolean {
    const name = input[at - 1];
    if (name?.kind !== "identifier" || name.text === "operator") return false;
    if (declared.has(name.text) || libraryTemplates.has(name.text) || input[at - 2]?.text === "template") return true;
    if (textureType.test(name.text) || libraryTrait.test(name.text)) return true;
    return builtInType.test(input[at + 1]?.text ?? "") && /^(>|>>|,)$/.test(input[at + 2]?.text ?? "");
  }

  function add(token: Token, closes = false): void {
    const partner = closes ? open.pop()! : -1;
    if (closes) partners[partner] = tokens.length;
    tokens.push(token);
    partners.push(partner);
  }

  input.forEach((token, at) => {
    const { text } = token;
    if (token.kind === "stray") fail(token, /["']/.test(text) ? `missing closing ${text}` : `stray '${text}'`);
    if (closers.has(text) || (text === "<" && opensTemplate(at))) {
      if (open.push(tokens.length) > maxDepth) fail(token, `brackets nest more than ${maxDepth} deep`);
      return add(token);
    }
    if (text === ">>" && innermost() === "<" && innermost(2) === "<") {
      add({ ...token, text: ">" }, true);
      return add({ ...token, text: ">", offset: token.offset + 1, spaced: false }, true);
    }
    if (!/^[)\]};]$/.test(text)) return add(token, text === ">" && innermost() === "<");
    // A `<` that is still open here was a comparison after all.
    while (innermost() === "<") open.pop();
    if (text === ";") return add(token);
    if (open.length === 0) fail(token, `this '${text}' closes nothing`);
    if (closers.get(innermost()!) !== text) unclosed(tokens[open.at(-1)!]);
    add(token, true);
  });
  while (innermost() === "<") open.pop();
  if (open.length > 0) unclosed(tokens[open.at(-1)!]);
  return { tokens, partners };
}

function unclosed(bracket: Token): never {
  fail(bracket, `this '${bracket.text}' has no matching '${closers.get(bracket.text)}'`);
}
