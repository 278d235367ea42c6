// To the type checker each cell is a module, which imports the names that it mentions from the cells that last declared
// them. So a name can be declared again, and checking a cell costs only what that cell depends on.
import type { Declared } from "../declarations.js";
import type { CheckedCell } from "../evaluator.js";
import { MARK } from "../variables.js";

export interface CellModule {
  name: string;
  /** One line of imports, the code, and its exports. */
  text: string;
  imports: CellModule[];
}

interface DeclaredName extends Omit<Declared, "name"> {
  from: CellModule;
  /** The last cell to assign to an annotated variable. There, as in one long file, its type may be narrower. */
  narrowedIn?: CellModule;
}

const WORD = /[\p{ID_Start}$_][\p{ID_Continue}$]*/gu;
const DECLARATION = /\b(?:const|let|var|function|class|enum|interface|type|namespace)\s+([\p{ID_Continue}$]+)/gu;

let moduleCount = 0;
const nextName = (): string => `${MARK}${++moduleCount}`;

export class CellModules {
  readonly #entries = new Map<string, DeclaredName>();
  /** The last cells to declare each name as a type alone, and as a value alone. Neither replaces the other. */
  readonly #meanings = { type: new Map<string, CellModule>(), value: new Map<string, CellModule>() };
  /** Cells that add to global or imported types, and so matter to all that follow. */
  readonly #augmenting: CellModule[] = [];

  /** `preloaded` maps the paths of declaration files to the names from them that cells have without importing. */
  constructor(preloaded: Record<string, string[]>) {
    for (const [path, names] of Object.entries(preloaded)) {
      for (const name of names) {
        const from = { name: nextName(), text: `export { ${name} } from ${JSON.stringify(path)};`, imports: [] };
        this.#entries.set(name, { kind: "fixed", from });
      }
    }
  }

  get names(): string[] {
    return [...this.#entries.keys()];
  }

  add({ code, declared, assigned, isObjectLiteral }: CheckedCell): CellModule {
    const own = new Map(declared.map((entry) => [entry.name, entry]));
    const module = this.#link(isObjectLiteral ? `(\n${code}\n)` : `\n${code}`, new Set(own.keys()));
    module.text += `\n;export { ${[...own.keys()].join(", ")} };`;
    for (const [name, entry] of own) this.#entries.set(name, { ...entry, from: module });
    this.#keepOtherMeanings(module, declared);
    for (const name of new Set([...own.keys(), ...assigned])) {
      const entry = this.#entries.get(name);
      if (!entry?.annotated) continue;
      module.text += `export const ${MARK}${name} = ${name};`;
      entry.narrowedIn = module;
    }
    if (/\bdeclare\s+(global|module)\b/.test(code)) this.#augmenting.push(module);
    return module;
  }

  /** The module for code that is still being typed, and may not parse. */
  draft(code: string): CellModule {
    return this.#link(`\n${code}`, new Set([...code.matchAll(DECLARATION)].map(([, name]) => name)));
  }

  /** As in `const User = schema(…)`, and in another cell, `type User = Infer<typeof User>`. */
  #keepOtherMeanings(module: CellModule, declared: Declared[]): void {
    const { type: types, value: values } = this.#meanings;
    for (const { name, meaning } of declared) {
      if (meaning) this.#meanings[meaning].set(name, module);
      else for (const known of [types, values]) known.delete(name);
    }
    for (const name of new Set(declared.map((entry) => entry.name))) {
      const [type, value] = [types.get(name), values.get(name)];
      if (!type || !value || type === value) continue;
      module.imports.push(type === module ? value : type);
      const other =
        type === module ? importOf(name, { kind: "let", from: value }) : importOf(name, { kind: "type", from: type });
      module.text = other + module.text;
    }
  }

  #link(body: string, own: Set<string>): CellModule {
    const imports = new Set(this.#augmenting);
    let head = this.#augmenting.map(({ name }) => `import "./${name}";`).join("");
    for (const name of new Set(body.match(WORD))) {
      const entry = this.#entries.get(name);
      if (!entry || own.has(name)) continue;
      head += importOf(name, entry);
      imports.add(entry.from).add(entry.narrowedIn ?? entry.from);
    }
    return { name: nextName(), text: head + body, imports: [...imports] };
  }
}

function importOf(name: string, { kind, from, narrowedIn }: DeclaredName): string {
  if (kind !== "let") return `import { ${narrowedIn ? `${MARK}${name} as ` : ""}${name} } from "./${from.name}";`;
  // A variable is declared in place of an import, since the cell may assign to it.
  const type = `typeof import("./${from.name}").${name}`;
  if (!narrowedIn) return `declare let ${name}: ${type};`;
  return `let ${name}: ${type} = null! as typeof import("./${narrowedIn.name}").${MARK}${name};`;
}
