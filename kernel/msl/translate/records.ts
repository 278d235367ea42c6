// What Apple's compiler allows inside a struct, and GCC does not.
import { groupBy } from "../../base/group-by.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, recordName, withoutSemicolon } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { parseParameter, parseVariables } from "../syntax/variables.js";
import { builtInType, integerWords } from "../syntax/vocabulary.js";
import type { Edits } from "./edits.js";

const isRecordKeyword = (text: string): boolean => /^(struct|class|union)$/.test(text);

const isAnonymousStruct = (code: Code, { kind, isMember, name, head, body }: Declaration): boolean =>
  kind === "record" && isMember && name < 0 && code.text(head) === "struct" && code.text(code.after(body)) === ";";

/** The types of an anonymous struct's fields that may be classes for us, as `half` and vectors are. */
function classFields(program: Program, struct: Declaration): Span[] {
  const { code } = program;
  const isPlain = (word: string): boolean => integerWords.has(word) || /^(bool|float|u[a-z]+|u?int\d+_t)$/.test(word);
  return program
    .membersOf(struct)
    .flatMap((field) => (field.kind === "other" && parseVariables(code, withoutSemicolon(code, field))?.type) || [])
    .filter((type) => !(builtInType.test(code.text(type.start)) && isPlain(code.text(type.start))));
}

/** Turns a record into a template, and its name into an alias of the only instance. Gives the template's name. */
function makeTemplate(program: Program, edits: Edits, record: Declaration): string {
  const { code } = program;
  const { name, head, body } = record;
  const template = `_mb_name_${recordName(code, record)}`;
  const declared = `template <class> struct ${template}; using ${recordName(code, record)} = ${template}<void>;`;
  const keyword = code.where({ start: head, end: body }, isRecordKeyword)[0];
  const specifiers = { start: head, end: keyword };
  const hasDeclarators = code.text(code.skipAttributes(code.after(body))) !== ";";
  if (hasDeclarators) {
    const last = code.skipAttributes(code.after(body)) - 1;
    edits.wrap({ start: body, end: last + 1 }, "", `; ${edits.text(specifiers)} ${template}<void>`);
    edits.remove(specifiers);
  }
  const opening = (at: number): string =>
    `${declared.replace("struct", code.text(at))} template <class> ${code.text(at)}`;
  edits.replace(keyword, opening(keyword));
  if (name < 0) edits.replace(body, `${template} {`);
  for (const at of name < 0 ? [] : code.where(code.all, (text) => text === code.text(name))) {
    const isForward = isRecordKeyword(code.text(at - 1)) && code.text(at + 1) === ";";
    if (isForward) edits.replace(at - 1, opening(at - 1));
    if (isForward || (at >= name && at < code.partner(body))) edits.replace(at, template);
    else if (isRecordKeyword(code.text(at - 1))) edits.replace(at - 1, "");
  }
  return template;
}

/**
 * In `union { struct { half a, b; }; half2 both; };` GCC refuses the anonymous struct, because our `half` has
 * constructors. It does not ask that of a type that depends on a template's parameter, so the fields are given one.
 */
export function admitAnonymousStructs(program: Program, edits: Edits): void {
  const { code, declarations } = program;
  const fields = declarations.flatMap((each) => (isAnonymousStruct(code, each) ? classFields(program, each) : []));
  const outermost = declarations.filter(({ kind, isMember }) => kind === "record" && !isMember);
  const ownerOf = (type: Span): Declaration => outermost.findLast(({ start }) => start < type.start)!;
  for (const [record, types] of groupBy(fields, ownerOf)) {
    const owner = record.template >= 0 ? code.text(record.name) : makeTemplate(program, edits, record);
    for (const type of types) edits.wrap(type, "typename _mb::Deferred<", `, ${owner}>::Type`);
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
