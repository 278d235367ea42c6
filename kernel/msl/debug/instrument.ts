// Puts calls of native/metal_stdlib/runtime/recorded.h round every statement. A variable is named once, where it is
// declared, and the host then looks for changes after each statement, so nothing here needs to know of aliases.
import { stageOf } from "../reflect/kernels.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { type Statement, declaredBy, parseBlock } from "../syntax/statements.js";
import { type Variables, hasSpecifier, parseParameter, parseVariables } from "../syntax/variables.js";
import { swizzle } from "../syntax/vocabulary.js";
import { isThreadgroupVariable } from "../translate/address-spaces.js";
import type { Edits } from "../translate/edits.js";
import { type Lambda, lambdasIn, spell, targetsIn } from "./effects.js";
import { bitFieldNames, listFields, recordBody, spelt } from "./fields.js";
import type { Outline, Probe, Routine, Site } from "./outline.js";

interface Variable extends Probe {
  /** An expression for it in the generated code. */
  readonly code: string;
}

interface Context {
  readonly routine: Routine;
  readonly scope: readonly Variable[];
  readonly notesResults: boolean;
}

/** Variables that come into scope, and the expressions that tell the host of them. */
interface Declared {
  readonly scope: readonly Variable[];
  readonly calls: readonly string[];
}

const call = (name: string, ...values: unknown[]): string => `_mb::debug::${name}(${values.join(", ")})`;
const begin = ({ id }: Site): string => call("begin", id);
const end = ({ id, scope }: Site): string => call("end", id, scope.length);
const token = (at: number): Span => ({ start: at, end: at + 1 });
const statements = (calls: readonly string[]): string => calls.map((each) => `${each};`).join(" ");

class Instrumenter implements Outline {
  readonly sites: Site[] = [];
  readonly probes: Probe[] = [];
  private readonly code: Code;
  private readonly bitFields: ReadonlySet<string>;

  constructor(
    private readonly program: Program,
    private readonly edits: Edits,
  ) {
    this.code = program.code;
    this.bitFields = bitFieldNames(this.code);
  }

  definition(definition: Declaration): void {
    const { code } = this;
    const { head, name, parameters, body, scope, isMember } = definition;
    const title = [
      ...(isMember ? scope.slice(-1) : []),
      spell(code, { start: name, end: code.text(name) === "operator" ? parameters : name + 1 }),
    ];
    const routine = { name: title.join("::"), first: code.tokens[head], last: code.tokens[code.partner(body)] };
    const isKernel = stageOf(code, definition) === "kernel";
    const known = this.hasThis(definition) ? [{ name: "this", code: "*this" }] : [];
    // `return 0` may stand for a null pointer, which a noted zero cannot.
    const notesResults = !isKernel && !code.words({ start: head, end: name }).includes("*");
    this.routine(
      { routine, scope: [], notesResults },
      known,
      parameters,
      this.program.bodyOf(definition),
      isKernel,
      name,
    );
  }

  private hasThis({ isMember, head, name }: Declaration): boolean {
    const { code, program } = this;
    const hasNone = ({ head, name }: Pick<Declaration, "head" | "name">): boolean =>
      code.words({ start: head, end: name }).some((word) => word === "static" || word === "friend");
    if (isMember || code.text(name - 1) !== "::") return isMember && !hasNone({ head, name });
    const owner = code.text(code.text(name - 2) === ">" ? code.partner(name - 2) - 1 : name - 2);
    const members = program.named(code.text(name)).filter((each) => each.isMember && each.scope.at(-1) === owner);
    return members.length > 0 && !members.some(hasNone);
  }

  private routine(
    context: Context,
    known: readonly Pick<Variable, "name" | "code">[],
    open: number,
    body: Statement,
    isKernel: boolean,
    at: number,
  ): void {
    const { code, edits } = this;
    const parameters = (open < 0 ? [] : code.split(code.inside(open)))
      .flatMap((span) => parseParameter(code, span) ?? [])
      .filter((each) => each.declarator.name >= 0 && !code.words(each).includes("..."));
    const named = parameters.map(({ declarator: { name } }) => ({
      name: code.text(name),
      code: spelt(edits, name),
      token: code.tokens[name],
    }));
    const { scope, calls } = this.watch([], [...known.map(({ name, code }) => ({ name, code })), ...named]);
    const shares = parameters.flatMap((parameter, i) => {
      if (!isKernel || !hasSpecifier(code, parameter, "threadgroup")) return [];
      const place = `${parameter.declarator.pointers > 0 ? "*" : ""}${named[i].code}`;
      return call("share", this.probe("threadgroup", named[i].name).id, place, false);
    });
    const inner = { ...context, scope };
    const site = this.site("entry", token(at), inner, scope, { declares: scope.length });
    edits.wrap(
      token(body.start),
      "",
      statements([`_mb::debug::Call _mb_call(${site.id})`, ...calls, ...shares, end(site)]),
    );
    this.statement(body, inner);
  }

  private lambda({ start, end, parameters, body }: Lambda, outer: Context): void {
    const { code } = this;
    const captures = code.inside(start);
    const capturesAll = /^[&=]$/.test(code.text(captures.start)) && /^[,\]]$/.test(code.text(captures.start + 1));
    const named = code.split(captures).map((capture) => capture.start + Number(code.text(capture.start) === "&"));
    const own = named.filter((at) => code.isIdentifier(at) && code.text(at) !== "this");
    // To name any other variable would be to capture it.
    const used = capturesAll ? this.program.identifiersIn(code.inside(body)) : new Set();
    const hidden = parameters < 0 ? new Set() : this.program.identifiersIn(code.inside(parameters));
    const candidates = [
      ...outer.scope.filter(({ name }) => name !== "this" && used.has(name)),
      ...own.map((at) => ({ name: code.text(at), code: spelt(this.edits, at) })),
    ];
    const captured = [...new Map(candidates.map((each) => [each.name, each])).values()].filter(
      ({ name }) => !hidden.has(name),
    );
    const name = code.text(start - 1) === "=" && code.isIdentifier(start - 2) ? code.text(start - 2) : "lambda";
    const routine = { name, first: code.tokens[start], last: code.tokens[end - 1] };
    const notesResults = !code.words({ start: code.after(Math.max(parameters, start)), end: body }).includes("*");
    this.routine({ routine, scope: [], notesResults }, captured, parameters, parseBlock(code, body), false, start);
  }

  private probe(kind: Probe["kind"], name: string, more: Partial<Variable> = {}): Variable {
    const probe = { code: "", slot: -1, ...more, id: this.probes.length + 1, kind, name };
    this.probes.push(probe);
    return probe;
  }

  private site(
    kind: Site["kind"],
    span: Span,
    { routine, scope }: Context,
    sets: readonly Probe[],
    more: Partial<Site> = {},
  ): Site {
    const mentions = this.program.identifiersIn(span);
    const site = {
      id: this.sites.length + 1,
      kind,
      token: this.code.tokens[span.start],
      last: this.code.tokens[Math.max(span.end - 1, span.start)],
      routine,
      scope,
      declares: 0,
      sets,
      mentions,
      ...more,
    };
    this.sites.push(site);
    return site;
  }

  private watch(scope: readonly Variable[], names: readonly Pick<Variable, "name" | "code">[]): Declared {
    const added = names.map((each, i) => this.probe("variable", each.name, { ...each, slot: scope.length + i }));
    return { scope: [...scope, ...added], calls: added.map(({ slot, id, code }) => call("watch", slot, id, code)) };
  }

  /** `isSet` is for a variable that a loop fills in. */
  private declare(variables: Variables | undefined, scope: readonly Variable[], isSet: boolean = false): Declared {
    const { code, edits } = this;
    const declarators = variables?.declarators ?? [];
    const isUnset = ({ initializer, end }: (typeof declarators)[number]): boolean => initializer === end && !isSet;
    if (variables && isThreadgroupVariable(code, variables)) {
      const share = (each: (typeof declarators)[number]): string =>
        call("share", this.probe("threadgroup", code.text(each.name)).id, code.text(each.name), isUnset(each));
      return { scope, calls: declarators.map(share) };
    }
    const unset = variables && hasSpecifier(code, variables, "static") ? [] : declarators.filter(isUnset);
    const watched = this.watch(
      scope,
      declarators.map(({ name }) => ({ name: code.text(name), code: spelt(edits, name) })),
    );
    return { ...watched, calls: [...unset.map(({ name }) => call("unset", spelt(edits, name))), ...watched.calls] };
  }

  /** Notes what the expressions in a span store, and gives that with the variables that they assign. */
  private effects(span: Span, context: Context, variables?: Variables): Probe[] {
    const { code, edits } = this;
    const parts = variables?.declarators.map(({ initializer, end }) => ({ start: initializer + 1, end })) ?? [span];
    return parts.flatMap((part) => {
      const lambdas = lambdasIn(code, part);
      for (const lambda of lambdas) this.lambda(lambda, context);
      return targetsIn(code, part, lambdas).flatMap(({ start, end, form, name }) => {
        const root = code.words({ start, end }).find((word) => /^[a-z_]/i.test(word));
        const variable = context.scope.findLast((each) => each.name === root);
        const isPartOfVariable = form === "place" && /^\w+(\.\w+)*$/.test(name);
        if (isPartOfVariable && variable) return variable;
        // `float(x) = 2` is a declaration.
        const [, callee] = /^(\w+) ?\(\w+\)$/.exec(name) ?? [];
        if (callee && !variable && this.program.named(callee).length === 0) return [];
        // No reference binds to these, so what they are part of is noted.
        const last = code.text(end - 1);
        const isLoose = form === "place" && (this.bitFields.has(last) || (last.length > 1 && swizzle.test(last)));
        if (isLoose && code.text(end - 2) !== ".") return [];
        const noted = { start, end: isLoose ? end - 2 : end };
        const probe = this.probe("store", isLoose ? spell(code, noted) : name, {
          root: form === "colour" ? undefined : root,
        });
        if (form === "colour") edits.wrap(noted, `(_mb::debug::Noted{${probe.id}}, (`, "))");
        else edits.wrap(noted, `_mb::debug::${form === "place" ? "stored" : "stored_at"}(${probe.id},`, ")");
        return probe;
      });
    });
  }

  /** A statement or a part of a header that may declare variables. Gives the calls that end it. */
  private step(
    span: Span,
    context: Context,
    variables: Variables | undefined,
    kind: Site["kind"] = "statement",
  ): { site: Site; after: string[]; context: Context } {
    const effects = this.effects(span, context, variables);
    const { scope, calls } = this.declare(variables, context.scope);
    const inner = { ...context, scope };
    const declared = scope.slice(context.scope.length);
    const isBare = variables?.declarators.every(({ initializer, end }) => initializer === end);
    const site = this.site(kind, span, inner, [...declared, ...effects], { declares: declared.length, isBare });
    return {
      site,
      after: [...calls, ...(kind === "barrier" ? ["_mb_record_barrier()"] : []), end(site)],
      context: inner,
    };
  }

  /** Gives the context of what follows it in its block. */
  private statement(statement: Statement, context: Context): Context {
    const { kind, children } = statement;
    if (kind === "simple") return this.simple(statement, context);
    if (kind === "block" && this.isSplitAssignment(statement)) this.splitAssignment(statement, context);
    else if (kind === "block") children.reduce((inner, child) => this.statement(child, inner), context);
    else if (kind === "if" || kind === "switch") this.branch(statement, context);
    else if (kind !== "label") this.loop(statement, context);
    return context;
  }

  /** The body of a branch or a loop, with calls to make before it. */
  private body(statement: Statement, context: Context, calls: readonly string[] = []): void {
    this.statement(statement, context);
    this.edits.wrap(statement, `{ ${statements(calls)}`, "}");
  }

  private simple(statement: Statement, context: Context): Context {
    const { code, edits } = this;
    const start = code.skipAttributes(statement.start);
    const [first, span] = [code.text(start), { start, end: statement.end - 1 }];
    const isType = /^(typedef|using|static_assert|enum|;)$/.test(first) || recordBody(code, start) >= 0;
    if (isType || code.tokens[start].isAdded) return context;
    if (first === "return") {
      const value = { start: start + 1, end: span.end };
      const sets = this.effects(value, context);
      const isNoted =
        value.start < value.end && code.text(value.start) !== "{" && !this.bitFields.has(code.text(value.end - 1));
      if (context.notesResults && isNoted) {
        sets.push(this.probe("result", "return"));
        edits.wrap(value, `_mb::debug::Noted{${sets.at(-1)!.id}}, (`, ")");
      }
      const site = this.site("statement", span, context, sets);
      edits.wrap(
        statement,
        `{ ${begin(site)}; _mb::debug::Returning _mb_return{${site.id}, ${site.scope.length}};`,
        "}",
      );
      return context;
    }
    const waits = code.outermost(span).some((at) => code.text(at) === "threadgroup_barrier");
    const {
      site,
      after,
      context: next,
    } = this.step(span, context, declaredBy(code, statement), waits ? "barrier" : "statement");
    if (first === "break" || first === "continue") edits.wrap(statement, statements([begin(site), ...after]), "");
    else edits.wrap(statement, `${begin(site)};`, statements(after));
    return next;
  }

  /** kernel/msl/lockstep puts a barrier between the two sides of some assignments. The user wrote one statement. */
  private isSplitAssignment({ start, children }: Statement): boolean {
    return this.code.tokens[start].isAdded === true && this.code.words(children[0]).includes("__value");
  }

  private splitAssignment(block: Statement, context: Context): void {
    const { start, end: last } = block.children.at(-1)!;
    const site = this.site("statement", block, context, this.effects({ start, end: last - 1 }, context));
    this.edits.wrap(block, `{ ${begin(site)};`, `${end(site)}; }`);
  }

  /** The variable that a condition declares, as in `if (int n = count())`. */
  private declaredIn(condition: Span): Variables | undefined {
    const variables = parseVariables(this.code, condition);
    return variables?.declarators.every(({ initializer }) => /^[={]$/.test(this.code.text(initializer)))
      ? variables
      : undefined;
  }

  /**
   * The part of a header before its first semicolon. No call can stand after a declaration there, so the condition ends
   * the step the first time that it is reached.
   */
  private initializer(
    statement: Statement,
    span: Span,
    context: Context,
  ): { before: string; first: string; context: Context } {
    if (span.start >= span.end) return { before: "", first: "", context };
    const step = this.step(
      span,
      context,
      statement.kind === "for" ? parseVariables(this.code, span) : this.declaredIn(span),
    );
    const first = `${call("is_in", step.site.id)} ? (${step.after.join(", ")}) : void(),`;
    return { before: `${begin(step.site)};`, first, context: step.context };
  }

  private condition(span: Span, context: Context, first: string): void {
    const site = this.site("condition", span, context, this.effects(span, context));
    const open = `_mb::debug::decided(${site.id}, ${site.scope.length}, (${first} ${begin(site)}, static_cast<bool>((`;
    if (span.start < span.end) this.edits.wrap(span, open, "))))");
    else this.edits.wrap(token(span.end), `${open} true))))`, "");
  }

  private branch(statement: Statement, outer: Context): void {
    const { code, edits } = this;
    const header = statement.header!;
    if (code.text(header.start - 2) === "constexpr")
      return statement.children.forEach((child) => this.body(child, outer));
    const parts = code.split(header, ";");
    const test = parts.at(-1)!;
    const variables = this.declaredIn(test);
    if (variables) {
      // Nothing can be put round such a condition, so its variable is first seen in the branches.
      const site = this.site("statement", test, outer, []);
      const { scope, calls } = statement.kind === "if" ? this.declare(variables, outer.scope) : { ...outer, calls: [] };
      for (const child of statement.children) this.body(child, { ...outer, scope }, calls);
      return edits.wrap(statement, `{ ${statements([begin(site), end(site)])}`, "}");
    }
    const { before, first, context } = this.initializer(
      statement,
      parts.length > 1 ? parts[0] : { start: 0, end: 0 },
      outer,
    );
    if (statement.kind === "if") {
      this.condition(test, context, first);
      for (const child of statement.children) this.body(child, context);
    } else {
      const probe = this.probe("result", spell(code, test));
      const site = this.site("statement", test, context, [...this.effects(test, context), probe]);
      edits.wrap(
        test,
        `_mb::debug::chosen(${site.id}, ${site.scope.length}, ${probe.id}, (${first} ${begin(site)},`,
        "))",
      );
      this.statement(statement.children[0], context);
    }
    edits.wrap(statement, `{ ${before}`, "}");
  }

  private loop(statement: Statement, outer: Context): void {
    const { code, edits } = this;
    const [header, [body]] = [statement.header!, statement.children];
    const parts = code.split(header, ";");
    const none = { start: 0, end: 0 };
    const [init, test, next] = parts.length === 3 ? parts : [none, header, none];
    const { before, first, context } = this.initializer(statement, init, outer);
    const isRange = statement.kind === "for" && parts.length < 3;
    const variables = isRange
      ? parseVariables(code, { start: header.start, end: code.find(header, ":") })
      : this.declaredIn(test);
    const headless = isRange || variables !== undefined;
    const { scope, calls } = this.declare(variables, context.scope, true);
    const inner = { ...context, scope };
    this.statement(body, inner);
    if (next.start < next.end) {
      const { site, after } = this.step(next, inner, undefined);
      edits.wrap(next, `${begin(site)}, void((`, `)), ${after.join(", ")}`);
    }
    // Where nothing can be put round the condition, it is recorded as the body starts.
    const declared = scope.slice(context.scope.length);
    const head = headless ? this.site("statement", test, inner, declared, { declares: declared.length }) : undefined;
    if (!head) this.condition(test, context, first);
    edits.wrap(body, head ? `{ ${first} ${statements([begin(head), ...calls, end(head)])}` : "{", "}");
    edits.wrap(statement, `{ ${before}`, "}");
  }
}

/** `definitions` are the declarations of one build. */
export function instrument(program: Program, edits: Edits, definitions: readonly Declaration[]): Outline {
  const instrumenter = new Instrumenter(program, edits);
  listFields(edits);
  for (const definition of definitions.filter(isFunctionDefinition)) instrumenter.definition(definition);
  return { sites: instrumenter.sites, probes: instrumenter.probes };
}
