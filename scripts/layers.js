// An oxlint plugin that holds kernel/ to its layers. See docs/architecture.md.
import { dirname, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** A folder or a file of kernel/ imports only from itself and from the rows above its own. */
const LAYERS = [
  ["base"],
  ["msl"],
  ["device"],
  ["backends"],
  ["graph"],
  ["ops"],
  ["tensor"],
  ["io"],
  ["nn", "sampling"],
  ["generate"],
  ["models", "puzzles"],
  ["coreml", "experiment"],
  ["index"],
  ["package-types", "display"],
  ["notebook"],
  ["jupyter"],
  ["main"],
  ["cli"],
];

/** `tensor` includes the functions that read and write files, and `experiment` reads notebooks and their cells. */
const READERS = ["notebook/json", "notebook/notebook", "notebook/read", "jupyter/cells/syntax"];
const ALSO = { "tensor/index": ["io"], experiment: READERS };

/** These load as the kernel starts, and know nothing of the library or of each other. */
const ONLY = { "jupyter/protocol": ["base"], "jupyter/cells": ["base"] };

const ROOT = fileURLToPath(new URL("../kernel", import.meta.url));

const nameOf = (path) => relative(ROOT, path).replace(/\.[jt]s$/, "");
const isWithin = (name, part) => name === part || name.startsWith(`${part}/`);
const rowOf = (name) => LAYERS.findIndex((row) => row.some((part) => isWithin(name, part)));

/** The parts that a file may import, the first of which is its own. */
function allowedFor(name) {
  const narrow = Object.keys(ONLY).find((part) => isWithin(name, part));
  if (narrow) return [narrow, ...ONLY[narrow]];
  const also = Object.entries(ALSO).flatMap(([part, others]) => (isWithin(name, part) ? others : []));
  return [name.split("/")[0], ...LAYERS.slice(0, rowOf(name)).flat(), ...also];
}

function create(context) {
  const name = nameOf(context.filename);
  if (rowOf(name) < 0)
    return { Program: (node) => context.report({ node, message: `${name} is in no layer of scripts/layers.js.` }) };
  const allowed = allowedFor(name);
  function check({ source }) {
    if (typeof source?.value !== "string" || !source.value.startsWith(".")) return;
    const target = nameOf(resolve(dirname(context.filename), source.value));
    if (allowed.some((part) => isWithin(target, part))) return;
    const message = `${allowed[0]} may not import ${target}. It may import ${allowed.slice(1).join(", ") || "only itself"}.`;
    context.report({ node: source, message });
  }
  return {
    ImportDeclaration: check,
    ImportExpression: check,
    ExportAllDeclaration: check,
    ExportNamedDeclaration: check,
    TSImportType: check,
  };
}

export default { meta: { name: "layers" }, rules: { imports: { create } } };
