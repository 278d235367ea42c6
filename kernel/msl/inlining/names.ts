// What each name means where code is copied from, and what it is called in the kernel.
import { isLibraryName } from "../standard-library.js";
import type { Declaration } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import type { Token } from "../token.js";
import type { Lambda } from "./lambdas.js";
import { generated } from "./tokens.js";

/** The code has something that is not inlined, and runs as it was written. */
export class NotInlinable extends Error {}

export interface Closure {
  readonly lambda: Lambda;
  readonly scope: Scope;
}

export interface Spelling {
  readonly tokens: readonly Token[];
  readonly isType?: boolean;
  /** A lambda that captures it by value takes a copy. */
  readonly isVariable?: boolean;
}

export type Binding = Spelling | Closure;

/** The function that code comes from. A method also has its object, and a name for its class. */
export interface Home {
  readonly definition: Declaration;
  readonly self?: readonly Token[];
  readonly record?: readonly Token[];
}

export class Scope {
  private readonly own = new Map<string, Binding | undefined>();

  constructor(
    readonly home: Home,
    private readonly outer?: Scope,
  ) {}

  inner(): Scope {
    return new Scope(this.home, this);
  }

  get(name: string): Binding | undefined {
    return this.owns(name) ? this.own.get(name) : this.outer?.get(name);
  }

  owns(name: string): boolean {
    return this.own.has(name);
  }

  set(name: string, binding: Binding | undefined): void {
    this.own.set(name, binding);
  }
}

const startsWith = (path: readonly string[], prefix: readonly string[]): boolean =>
  prefix.every((name, depth) => path[depth] === name);

export class Names {
  private readonly taken: Set<string>;
  private readonly namespaces: ReadonlySet<string>;

  constructor(
    private readonly program: Program,
    private readonly kernel: Declaration,
  ) {
    this.taken = new Set(templateParameters(program, kernel).map(({ name }) => name));
    if ([...this.taken].some((name) => program.named(name).some(({ isMember }) => !isMember))) throw new NotInlinable();
    const paths = new Set(program.declarations.filter(({ isMember }) => !isMember).map(({ scope }) => scope.join()));
    this.namespaces = new Set(
      [...paths].flatMap((path) => path.split(",").map((_, depth, all) => all.slice(0, depth + 1).join())),
    );
  }

  /** No two variables of the kernel share a name, and none hides what a helper may mean. */
  fresh(like: Token, wanted = like.text): Token {
    const isFree = !this.taken.has(wanted) && !isLibraryName(wanted) && this.program.named(wanted).length === 0;
    const text = isFree ? wanted : `${wanted}__${this.taken.size}`;
    this.taken.add(text);
    return { ...like, text, kind: "identifier", pragma: undefined };
  }

  /** Gives the variable or type that is declared at `at` its name in the kernel. */
  declare(at: number, scope: Scope, isType = false): Token {
    const token = this.program.code.tokens[at];
    const name = this.fresh(token);
    scope.set(token.text, { tokens: [name], isType, isVariable: !isType });
    return name;
  }

  /** A name that is no variable of its function, spelt so that the kernel finds the same thing. */
  qualified(at: number, { definition, self, record }: Home): readonly Token[] {
    const { code } = this.program;
    const token = code.tokens[at];
    if (definition === this.kernel) return [token];
    if (token.text === "this") return generated(token)`( & ${self ?? []} )`;
    const named = this.program.named(token.text);
    for (let depth = definition.scope.length; depth > 0; depth--) {
      const path = definition.scope.slice(0, depth);
      const found = named.find(({ scope }) => scope.length === depth && startsWith(scope, path));
      const isNamespace = code.text(at + 1) === "::" && this.namespaces.has([...path, token.text].join());
      if (!found && !isNamespace) continue;
      if (!found?.isMember) return generated(token)`${path.join(" :: ")} :: ${token}`;
      if (depth < definition.scope.length) throw new NotInlinable();
      const words = code.outermost({ start: found.head, end: found.end }).map((each) => code.text(each));
      const isType = found.kind === "record" || /^(using|typedef)$/.test(words[0]);
      const member = generated(token)`${code.opensTemplate(at + 1) ? "template" : ""} ${token}`;
      if (isType || (found.kind === "enum" && found.name >= 0 && code.text(found.name) === token.text))
        return generated(
          token,
        )`${code.text(at + 1) === "::" || code.text(at - 1) === "typename" ? "" : "typename"} ${record!} :: ${member}`;
      const isShared = found.kind === "enum" || words.includes("static") || !self;
      return isShared ? generated(token)`${record!} :: ${member}` : generated(token)`${self} . ${member}`;
    }
    if (named.some(({ scope }) => scope.length > 0 && startsWith(this.kernel.scope, scope))) throw new NotInlinable();
    return [token];
  }
}

export interface TemplateParameter {
  readonly name: string;
  readonly isType: boolean;
}

export function templateParameters({ code }: Program, { template }: Declaration): TemplateParameter[] {
  return (template < 0 ? [] : code.split(code.inside(template))).flatMap((span): TemplateParameter[] => {
    const end = code.find(span, "=");
    const words = code.words({ start: span.start, end });
    if (words.includes("...") || words[0] === "template") throw new NotInlinable();
    if (/^(class|typename)$/.test(words[0]) && words.length <= 2)
      return words.length === 2 ? [{ name: words[1], isType: true }] : [];
    // As in `void (*convert)(float)`.
    const pointer = words.findIndex((word, at) => word === "*" && words[at - 1] === "(");
    const isNamed = pointer > 0 || (words.length > 1 && code.isIdentifier(end - 1) && words.at(-2) !== "::");
    return isNamed ? [{ name: pointer > 0 ? words[pointer + 1] : words.at(-1)!, isType: false }] : [];
  });
}
