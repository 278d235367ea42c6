// Clang takes `{ .b = 2, .a = 1 }` and `{ [2] = 5 }`, as C does. Standard C++ wants fields in order, and has no indices.
import { fieldsOf } from "../conversions/names.js";
import { Resolver } from "../reflect/resolver.js";
import type { Span } from "../syntax/code.js";
import type { Program } from "../syntax/program.js";
import { parseVariables } from "../syntax/variables.js";
import type { Token } from "../token.js";
import { Rewrite } from "./rewrite.js";

const longestArray = 1 << 16;

/** The names of the fields of every struct, those inside functions included. */
function fieldLists(program: Program): { name: string; fields: string[] }[] {
  const { code } = program;
  const outer = new Map(program.declarations.filter(({ kind }) => kind === "record").map((each) => [each.body, each]));
  const locals = code.where(code.all, (text, at) => text === "{" && code.text(at - 2) === "struct" && !outer.has(at));
  const localFields = (open: number): number[] =>
    code
      .split(code.inside(open), ";")
      .flatMap((member) => parseVariables(code, member)?.declarators.map(({ name }) => name) ?? []);
  return [
    ...[...outer.values()].map((record) => ({
      name: program.namesOf(record)[0],
      fields: fieldsOf(program, record).map(({ declarator }) => declarator.name),
    })),
    ...locals.map((open) => ({ name: code.text(open - 1), fields: localFields(open) })),
  ].map(({ name, fields }) => ({ name, fields: fields.map((at) => code.text(at)) }));
}

export function orderDesignators(program: Program): Program {
  const { code } = program;
  const isDesignated = (start: number): boolean =>
    /^[.[]$/.test(code.text(start)) && code.text(code.text(start) === "." ? start + 2 : code.after(start)) === "=";
  const lists = code.where(code.all, (text, at) => text === "{" && isDesignated(at + 1));
  if (lists.length === 0) return program;
  const [rewrite, records, resolver] = [new Rewrite(program), fieldLists(program), new Resolver(program)];

  function byField(open: number, parts: Span[]): Token[][] | undefined {
    const nameOf = ({ start }: Span): string => code.text(start + 1);
    const fitting = records.filter(({ fields }) => parts.every((part) => fields.includes(nameOf(part))));
    // As in `Pair{`, `(Pair){` and `Pair p = {`.
    const spelt = code.words({ start: Math.max(open - 3, 0), end: open });
    const record = fitting.find(({ name }) => spelt.includes(name));
    const orders = (record ? [record] : fitting).map(({ fields }) =>
      parts.toSorted((a, b) => fields.indexOf(nameOf(a)) - fields.indexOf(nameOf(b))),
    );
    const agree = orders.every((order) => order.every((part, i) => part === orders[0][i]));
    return agree ? orders[0]?.map((part) => rewrite.tokens(part)) : undefined;
  }

  function byIndex(parts: Span[]): (Token[] | string)[] | undefined {
    const values: (Token[] | string)[] = [];
    let next: number | undefined = 0;
    for (const { start, end } of parts) {
      const hasIndex = isDesignated(start);
      if (hasIndex) next = resolver.integer({ span: code.inside(start), context: { scope: [], bound: new Map() } });
      if (next === undefined || next < 0 || next > longestArray) return undefined;
      values[next++] = rewrite.tokens({ start: hasIndex ? code.after(start) + 1 : start, end });
    }
    return Array.from(values, (value) => value ?? "{}");
  }

  // Inner lists first, since the outer ones move them.
  for (const open of lists.toReversed()) {
    const parts = code.split(code.inside(open)).filter(({ start, end }) => start < end);
    const values = code.text(open + 1) === "." ? byField(open, parts) : byIndex(parts);
    if (values) rewrite.replace(code.inside(open), ...values.flatMap((value) => [value, ","]));
  }
  return rewrite.result();
}
