import { expect } from "chai";
import { parseSync } from "@swc/core";
import * as metalbook from "metalbook";
import { originalOf } from "#kernel/base/strict.js";
import { DECLARATIONS } from "#kernel/jupyter/assistance.js";
import { pageOf } from "#kernel/jupyter/cells/types/help/markdown.js";
import { LIBRARY_TYPES } from "#kernel/jupyter/library-names.js";
import { walkHelp } from "../support/api/help.js";
import { startTypeChecks } from "../support/type-checks.js";

const GLOBALS = Object.values(DECLARATIONS.preloaded)
  .flat()
  .filter((name) => !LIBRARY_TYPES.includes(name));
/** A number, a flag or a choice always has some effect. Other options add something by being there. */
const SETTING = /^(number|boolean|"[^"]*")( \| (number|boolean|"[^"]*"))*$/;

/** The text of each default in the source of a running function, which owes nothing to the declaration files. */
function liveDefaults(code) {
  const source = Function.prototype.toString.call(originalOf(code)).replace(/#(?=\w)/g, "_");
  if (source.startsWith("class")) return [];
  const text = /^(async )?(?!async|function)\w+\(/.test(source) ? `({${source}})` : `(${source})`;
  const { span, body } = parseSync(text);
  const node = body[0].expression.expression;
  const textOf = ({ start, end }) => Buffer.from(text).toString("utf8", start - span.start, end - span.start);
  return (node.properties?.[0] ?? node).params
    .map((each) => (each.pat ?? each).right)
    .map((value) => value && textOf(value.span));
}

describe("the help of every public name", () => {
  let names;
  const faultsBy = (find) => expect([...new Set(names.flatMap(find))].join("\n")).to.equal("");
  const optionsOf = ({ entry }) => entry.forms.flatMap(({ parameters }) => parameters.flatMap(({ fields }) => fields));

  before(async function () {
    this.timeout(180_000);
    const checks = startTypeChecks();
    names = await checks.withChecker(`[${GLOBALS}]`, walkHelp, this.timeout()).finally(() => checks.close());
  });

  it("covers namespaces, classes, members, options and results", () => {
    const members = Object.entries({ nn: metalbook.nn, tensor: metalbook.tensor }).flatMap(([name, space]) =>
      Object.keys(space).map((key) => `${name}.${key}`),
    );
    const deeper = [
      "Tensor.sum",
      "Kernel.dispatch",
      "Linear.weight",
      "SGDOptions.lr",
      "Generation.text",
      "display.plot",
    ];
    expect(names.map(({ name }) => name)).to.include.members([...Object.keys(metalbook), ...members, ...deeper]);
  });

  it("has a description", () => faultsBy(({ name, entry }) => (entry.description ? [] : name)));

  it("says what each option is, and lists none for a tensor", () =>
    faultsBy(({ name, entry }) => {
      const bare = pageOf(name, entry).match(/^- `[^`]*`$/gm) ?? [];
      const parameters = entry.forms.flatMap((form) => form.parameters);
      const tensors = parameters.filter(({ type, fields }) => type === "TensorLike" && fields.length > 0);
      return [...bare, ...tensors.map((each) => each.name)].map((fault) => `${name}: ${fault}`);
    }));

  it("has no internal path", () =>
    faultsBy(({ name, entry }) => (/import\(|\.\.\/|dist\/|ǂ|@internal/.test(pageOf(name, entry)) ? name : [])));

  it("gives the default of every setting", () =>
    faultsBy((found) =>
      optionsOf(found)
        .filter((field) => field.isOptional && SETTING.test(field.type) && !field.default)
        .filter(({ description }) => !/default|without/i.test(description))
        .map((field) => `${found.name}: ${field.name}`),
    ));

  it("states no default in words that the code contradicts", () =>
    faultsBy((found) =>
      optionsOf(found).flatMap(({ name, default: value, description }) => {
        const stated = /(?:^|[.;:] )(true|false|"[^"]*"|-?[\d.e-]+) by default\.$/i.exec(description)?.[1];
        const differs = stated && value && JSON.parse(stated.toLowerCase()) !== JSON.parse(value.toLowerCase());
        return differs ? `${found.name}: ${name} is ${value}, not ${stated}` : [];
      }),
    ));

  it("gives the defaults that the running functions have", () => {
    const holders = { ...metalbook, Tensor: metalbook.Tensor.prototype, Module: metalbook.Module.prototype };
    let compared = 0;
    faultsBy(({ name, entry }) => {
      const code = name
        .split(".")
        .reduce((holder, key) => holder && Object.getOwnPropertyDescriptor(holder, key)?.value, holders);
      if (typeof code !== "function" || entry.forms.length !== 1) return [];
      return liveDefaults(code).flatMap((value, at) => {
        if (!value || value === "{}") return [];
        compared++;
        return entry.forms[0].parameters[at].default === value ? [] : `${name}: ${value}`;
      });
    });
    expect(compared).to.be.above(30);
  });
});
