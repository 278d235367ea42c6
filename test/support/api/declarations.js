// What is public, by the package's own type declarations.
import { readFileSync } from "node:fs";
import { parseSync } from "@swc/core";

const DIST = new URL("../../../dist/", import.meta.url);
const files = new Map();

function declarationsOf(url) {
  const file = new URL(url.href.replace(/\.js$/, ".d.ts"));
  if (!files.has(file.href))
    files.set(file.href, parseSync(readFileSync(file, "utf8"), { syntax: "typescript", dts: true }).body);
  return files.get(file.href);
}

function* nodesIn(node) {
  if (typeof node !== "object" || node === null) return;
  yield node;
  for (const child of Object.values(node)) yield* nodesIn(child);
}

const isHidden = (member) => ["private", "protected"].includes(member.accessibility);

/** Each class that the exports lead to through any type, with the names of its public members. */
export async function publicClasses() {
  const [seen, found] = [new Set(), []];
  function follow(url, name) {
    if (!url.href.startsWith(DIST.href) || seen.has(`${url}#${name}`)) return;
    seen.add(`${url}#${name}`);
    const elsewhere = (source, name) => source.value.startsWith(".") && follow(new URL(source.value, url), name);
    for (const statement of declarationsOf(url)) {
      for (const { type, local, imported, orig, exported } of statement.specifiers ?? []) {
        if (name === undefined ? local : (local ?? exported ?? orig).value !== name) continue;
        if (type === "ImportNamespaceSpecifier") elsewhere(statement.source, undefined);
        else if (statement.source) elsewhere(statement.source, (imported ?? local ?? orig).value);
        else if (name === undefined) follow(url, orig.value);
      }
      const declaration = statement.declaration ?? statement;
      const declared = (declaration.identifier ?? declaration.id ?? declaration.declarations?.[0].id)?.value;
      if (!declared || (name !== undefined && declared !== name)) continue;
      if (declaration.type === "ClassDeclaration") {
        declaration.body = declaration.body.filter((member) => !isHidden(member));
        const [members, statics] = [false, true].map((wanted) =>
          declaration.body.flatMap(({ key, isStatic = false }) => (isStatic === wanted && key?.value) || []),
        );
        found.push({ url, name: declared, members, statics });
        if (declaration.superClass) follow(url, declaration.superClass.value);
      }
      for (const { type, argument, qualifier, typeName, exprName, expression } of nodesIn(declaration)) {
        const reference = typeName ?? exprName ?? expression;
        if (type === "TsImportType") elsewhere(argument, qualifier?.value);
        else if (reference?.type === "Identifier") follow(url, reference.value);
      }
    }
  }
  follow(new URL("index.js", DIST));
  const classes = new Map();
  for (const { url, name, members, statics } of found) {
    // One that its file does not export is known by its name alone.
    classes.set((await import(url))[name]?.prototype ?? name, { name, members, statics });
  }
  return classes;
}
