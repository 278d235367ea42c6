// What Apple's compiler allows inside a struct, and GCC does not.
import type { Shader } from "../shader.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, withoutSemicolon } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { parseParameter, parseVariables } from "../syntax/variables.js";
import type { Edits } from "./edits.js";

const isAnonymous = (code: Code, { kind, isMember, name, head, body }: Declaration, keyword: string): boolean =>
  kind === "record" && isMember && name < 0 && code.text(head) === keyword && code.text(code.after(body)) === ";";

/**
 * In `union { struct { half a, b; }; half2 both; };` GCC refuses the anonymous struct, because our `half` has
 * constructors. Its fields become the outer struct's own, and `both` an empty array that starts where they do.
 */
export function dissolveAnonymousUnions({ program, resolver }: Shader, edits: Edits): void {
  const { code } = program;
  const sizeOf = (member: Declaration): number => {
    const variables = parseVariables(code, withoutSemicolon(code, member));
    const isPlain = variables?.declarators.every(({ start, end }) => end - start === 1);
    const type = isPlain ? resolver.dataType(variables!.type, { scope: member.scope, bound: new Map() }) : undefined;
    return type ? type.size * variables!.declarators.length : NaN;
  };
  const unions = program.declarations.flatMap((union) => {
    const members = isAnonymous(code, union, "union") ? program.membersOf(union) : [];
    const struct = members.find((member) => isAnonymous(code, member, "struct"));
    const whole = members.find((member) => member.kind === "other");
    if (members.length !== 2 || !struct || !whole || program.namesOf(whole).length !== 1) return [];
    const hasHalves = code.words(struct).some((word) => word === "half" || word === "bfloat");
    const size = program.membersOf(struct).reduce((sum, field) => sum + sizeOf(field), 0);
    return hasHalves && size === sizeOf(whole) ? [{ union, struct, whole }] : [];
  });
  for (const { union, struct, whole } of unions) {
    const [name] = program.namesOf(whole);
    if (!program.named(name).every((field) => unions.some((each) => each.whole === field))) continue;
    const replacement = `${edits.text(withoutSemicolon(code, whole))}[0]; ${edits.text(code.inside(struct.body))}`;
    edits.collapse(union, `_MB_ON_CPU(${replacement}) _MB_ON_GPU(${edits.text(union)})`);
    for (const at of code.where(code.all, (text, index) => text === name && code.isMemberName(index)))
      edits.replace(at, `${name} _MB_ON_CPU([0])`);
  }
}

/** The template arguments of a specialization: those it spells, or else the types that it gives the parameters. */
function argumentsOf(code: Code, primary: Declaration, special: Declaration): (Span | undefined)[] {
  const spelt =
    code.text(special.parameters - 1) === ">" ? code.split(code.inside(code.partner(special.parameters - 1))) : [];
  const types = [primary, special].map(({ parameters }) =>
    code.split(code.inside(parameters)).map((span) => parseParameter(code, span)?.type),
  );
  return code.split(code.inside(primary.template)).map((parameter, i) => {
    const name = code.text(code.find(parameter, "=") - 1);
    return spelt[i] ?? types[1][types[0].findIndex((type) => type && code.words(type).join() === name)];
  });
}

/** `template <> float f(float)` inside its class becomes a template that accepts only those arguments. */
export function constrainMemberSpecializations(program: Program, edits: Edits): void {
  const { code } = program;
  const isSpecial = ({ template }: Declaration): boolean => template >= 0 && code.text(template + 1) === ">";
  const signature = ({ name, parameters, scope }: Declaration): string =>
    `${scope} ${code.text(name)} ${code.split(code.inside(parameters)).length}`;
  const methods = program.declarations.filter(
    ({ kind, isMember, template }) => kind === "function" && isMember && template >= 0,
  );
  for (const special of methods.filter(isSpecial)) {
    const primary = methods.findLast(
      (each) => each.start < special.start && !isSpecial(each) && signature(each) === signature(special),
    );
    if (!primary) continue;
    const given = argumentsOf(code, primary, special);
    const parameters = code.split(code.inside(primary.template)).flatMap((parameter, i) => {
      const [value, isType] = [given[i] && edits.text(given[i]), /^(typename|class)$/.test(code.text(parameter.start))];
      const kind = isType ? "class" : edits.text({ start: parameter.start, end: code.find(parameter, "=") - 1 });
      const test = isType ? `_mb::same<_mb_T${i}, ${value}>` : `(_mb_T${i} == (${value}))`;
      return value ? [{ declaration: `${kind} _mb_T${i} = ${value}`, test }] : [];
    });
    if (parameters.length === 0) continue;
    const tests = parameters.map(({ test }) => test).join(" && ");
    edits.replace(special.template + 1, `${parameters.map(({ declaration }) => declaration)}> requires (${tests})`);
    if (code.text(special.parameters - 1) === ">")
      edits.remove({ start: code.partner(special.parameters - 1), end: special.parameters });
  }
}

/** In Metal's older C++, a struct whose only constructor is `= default` can still be initialized field by field. */
export function redundantConstructors(program: Program): Declaration[] {
  const { code } = program;
  const isDefaulted = ({ end }: Declaration): boolean => code.text(end - 2) === "default";
  return program.declarations
    .filter(({ kind, name }) => kind === "record" && name >= 0 && program.named(code.text(name)).length > 1)
    .flatMap((record) => {
      const constructors = program
        .membersOf(record)
        .filter(({ kind, name }) => kind === "function" && code.text(name) === code.text(record.name));
      return constructors.every(isDefaulted) ? constructors : [];
    });
}
