// Writes Objective-C headers for Apple's frameworks from the objc2 crates. They serve to compile against, not to link.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crateSources, hasCrate } from "./crates.js";
import { Types, Unknown, protocolName } from "./objc-types.js";
import { namesDeclaredIn, readRust } from "./read-rust.js";

/** Each with its crate, and the frameworks that its own umbrella header imports. */
const FRAMEWORKS = {
  Foundation: ["objc2-foundation"],
  Metal: ["objc2-metal", "Foundation"],
  MetalPerformanceShaders: ["objc2-metal-performance-shaders", "Metal"],
  MetalPerformanceShadersGraph: ["objc2-metal-performance-shaders-graph", "MetalPerformanceShaders"],
  CoreVideo: ["objc2-core-video", "Foundation"],
  CoreML: ["objc2-core-ml", "Metal", "CoreVideo"],
};

// The crates state no availability, but each version was made from one SDK: what a version lacks came later.
const NEWEST = "0.3.2";
const OLDER = [
  { version: "0.3.1", next: "26.0" },
  { version: "0.2.2", next: "15.0" },
];
// These work on macOS 14 though version 0.2.2 lacks them: a new name for an old bit, and methods whose types it could
// not yet express.
const OLD_BUT_UNTRANSLATED = [
  "MTLPipelineOptionBindingInfo",
  "featureValueWithPixelBuffer:",
  "imageBufferValue",
  "newComputePipelineStateWithDescriptor:options:reflection:error:_",
];

// What objc2 writes by hand, outside its generated files.
const PRELUDE = `
#include <dispatch/dispatch.h>
#include <objc/NSObject.h>
#include <objc/NSObjCRuntime.h>
#include <stdint.h>
#include <sys/types.h>
template <typename Result, typename... Parameters> using ObjcBlock = Result (^)(Parameters...);
struct NSRange { NSUInteger location, length; };
struct CFAllocator; struct CFDictionary; struct CVBuffer;
@protocol NSCopying @end
@protocol NSMutableCopying @end
@protocol NSFastEnumeration
- (NSUInteger)countByEnumeratingWithState:(void*)state objects:(__unsafe_unretained id*)objects count:(NSUInteger)count;
@end`;
const HAND_WRITTEN = ["NSObjectProtocol", "NSCopying", "NSMutableCopying", "NSFastEnumeration"];
const RUSTS_OWN = ["classes", "protocols", "categories", "structs"];
const ENDINGS = {
  Foundation: "@interface NSData (Bytes)\n- (const void*)bytes;\n@end",
  CoreVideo: "typedef struct CVBuffer* CVPixelBufferRef; typedef uint32_t OSType;",
};

/** Leaves out each declaration that uses a type of some other framework. */
function declare(items, write) {
  return items.flatMap((item) => {
    try {
      return write(item);
    } catch (error) {
      if (error instanceof Unknown) return [];
      throw error;
    }
  });
}

/** Each item after the one that `before` names. */
function inOrder(items, before) {
  const byName = new Map(items.map((item) => [item.name, item]));
  const ordered = new Set();
  const visit = (item) => {
    if (!item || ordered.has(item)) return;
    for (const name of before(item)) visit(byName.get(name));
    ordered.add(item);
  };
  items.forEach(visit);
  return [...ordered];
}

function methodDeclaration({ selector, isInstance, types, result, since }, spelling) {
  const failable = /^Result<\s*([^]*),\s*Retained<NSError>,?\s*>$/.exec(result ?? "");
  const returned = failable ? (failable[1] === "()" ? "bool" : failable[1]) : result;
  const parameters = [...types.map((type) => spelling.spell(type)), ...(failable ? ["NSError**"] : [])]
    // A pointer that is only read may have been const, which objc2 does not record.
    .map((type) =>
      type === "void*" && /Bytes|Value/.test(selector) && !/^get|NoCopy/.test(selector) ? "const void*" : type,
    )
    .map((type) => (selector === "getBytesWithHandler:" ? type.replace("void*", "const void*") : type));
  const labels = selector.replace(/_$/, "").split(":");
  const parts = parameters.map((type, at) => `${labels[at]}:(${type})p${at}`).join(" ") || selector;
  return `${isInstance ? "-" : "+"} (${returned ? spelling.spell(returned) : "void"})${parts}${since};`;
}

function valueOf(expression, enums) {
  const nameOf = (type, short) => {
    const found = enums.get(type)?.cases.find((each) => each.short === short);
    if (!found) throw new Unknown(short);
    return found.name;
  };
  const value = expression
    .replace(/(\w+)::(\w+)\.0/g, (_, type, short) => nameOf(type, short))
    .replace(/\bSelf\b|\s+as \w+/g, "")
    .replace(/\b1\s*<</g, "1ull <<");
  if (/::|!|Max|_MAX|NSNotFound/.test(value)) throw new Unknown(value);
  return value;
}

class Header {
  constructor(known) {
    this.known = known;
    this.types = new Types(known);
  }

  write(items) {
    const { known, types } = this;
    for (const { name } of items.protocols) known.protocols.add(name);
    for (const item of items.classes) known.classes.set(item.name, item);
    for (const { name, type } of items.aliases) known.aliases.set(name, type);
    for (const item of items.enums) known.enums.set(item.name, item);
    const protocols = items.protocols.filter(({ name }) => !HAND_WRITTEN.includes(name));
    const classes = items.classes.filter((item) => this.#isRooted(item));
    return [
      ...protocols.map(({ name }) => `@protocol ${name};`),
      ...items.classes.map((item) => `@class ${item.name}${this.#generics(item)};`),
      ...this.#values(items),
      // Apple's alias of a class includes the pointer.
      ...declare(items.aliases, ({ name, type }) => (type === "NSString" ? `typedef NSString* ${name};` : [])),
      ...inOrder(protocols, ({ parents }) => parents).map((item) => this.#protocol(item)),
      ...inOrder(classes, ({ parent }) => [parent]).map((item) => this.#class(item, items.categories)),
      ...items.categories.flatMap((item, at) => (item.isTaken ? [] : this.#category(item, at))),
      ...declare(items.globals, ({ name, type }) => `extern "C" ${types.spell(type)} const ${name};`),
      ...declare(items.functions, ({ name, types: parameters, result }) => {
        const list = parameters.map((type) => types.spell(type)).join(", ");
        return `extern "C" ${result ? types.spell(result) : "void"} ${name}(${list});`;
      }),
    ].join("\n");
  }

  #isRooted({ parent }) {
    return parent === "NSObject" || (this.known.classes.has(parent) && this.#isRooted(this.known.classes.get(parent)));
  }

  #generics({ generics }, variance = "__covariant ") {
    return generics.length > 0 ? `<${generics.map((name) => variance + name).join(", ")}>` : "";
  }

  #adopted(names) {
    const declared = names.filter((name) => this.known.protocols.has(name));
    return declared.length > 0 ? ` <${declared.map(protocolName).join(", ")}>` : "";
  }

  #methods(methods, generics = []) {
    return declare(methods, (method) => methodDeclaration(method, new Types(this.known, generics))).join("\n");
  }

  #values({ constants, enums, structs }) {
    const { known, types } = this;
    const plain = constants.filter(({ value }) => /^-?(0x)?[\da-f]+$/i.test(value));
    return [
      ...declare(plain, ({ name, type, value }) => `static const ${types.spell(type)} ${name} = ${value};`),
      ...declare(
        inOrder(enums, ({ name, cases }) =>
          cases.flatMap(({ value }) => value.match(/\w+(?=::)/g) ?? []).filter((other) => other !== name),
        ),
        ({ name, type, cases, isOptions }) => {
          const base = types.spell(type);
          const list = declare(
            cases,
            (each) => `${each.name}${each.since} = (${base})(${valueOf(each.value, known.enums)})`,
          );
          known.values.add(name);
          // In C++, a set of options is an integer, so that options can be combined.
          const head = isOptions ? `typedef ${base} ${name}; enum` : `enum ${name}`;
          return `${head} : ${base} {\n${list.join(",\n")}\n};`;
        },
      ),
      ...declare(
        inOrder(structs, ({ fields }) => fields.map(({ type }) => type)).filter(({ fields }) => fields.length > 0),
        ({ name, fields }) => {
          const list = fields.map((field) => `${types.spell(field.type)} ${field.name};`);
          if (list.some((field) => field.includes("*"))) throw new Unknown(name);
          known.values.add(name);
          return `struct ${name} { ${list.join(" ")} };`;
        },
      ),
    ];
  }

  #protocol({ name, parents, methods, since }) {
    return `${since} @protocol ${name}${this.#adopted(parents)}\n${this.#methods(methods)}\n@end`;
  }

  #class(item, categories) {
    const { name, parent, generics, protocols, since } = item;
    const own = categories.filter(({ owner }) => owner === name);
    for (const category of own) category.isTaken = true;
    const methods = new Map(own.flatMap((each) => each.methods).map((each) => [each.isInstance + each.selector, each]));
    const base = this.known.classes.get(parent);
    const passed = base?.generics?.length === generics.length ? this.#generics(item, "") : "";
    const head = `${since} @interface ${name}${this.#generics(item)} : ${parent}${passed}${this.#adopted(protocols)}`;
    return `${head}\n${this.#methods([...methods.values()], generics)}\n@end`;
  }

  #category({ owner, methods }, number) {
    const item = this.known.classes.get(owner);
    if (!item?.parent || !this.#isRooted(item)) return [];
    return `@interface ${owner}${this.#generics(item, "")} (Part${number})\n${this.#methods(methods, item.generics)}\n@end`;
  }
}

async function itemsOf(crate, cache) {
  const older = [];
  for (const { version, next } of OLDER.filter(({ version }) => hasCrate(crate, version))) {
    const sources = [...(await crateSources(crate, version, cache))];
    const files = new Map(sources.map(([file, text]) => [file, new Set(namesDeclaredIn(text))]));
    older.push({ next, files, everywhere: new Set([...files.values()].flatMap((names) => [...names])) });
  }
  const items = {};
  for (const [file, text] of await crateSources(crate, NEWEST, cache)) {
    const read = readRust(text);
    // objc2's own code adds Rust's conveniences, and only a few constants and functions of Apple's.
    if (!file.startsWith("generated")) for (const kind of RUSTS_OWN) read[kind] = [];
    const methods = [...read.protocols, ...read.categories].flatMap((owner) => owner.methods);
    for (const item of [...read.classes, ...read.protocols, ...methods, ...read.enums.flatMap(({ cases }) => cases)]) {
      const name = item.selector ?? item.name;
      const isIn = ({ files, everywhere }) => (item.selector ? files.get(file) : everywhere)?.has(name);
      const lacking = OLD_BUT_UNTRANSLATED.includes(name) ? undefined : older.find((version) => !isIn(version));
      item.since = lacking ? ` __attribute__((availability(macos, introduced = ${lacking.next})))` : "";
    }
    for (const [kind, list] of Object.entries(read)) (items[kind] ??= []).push(...list);
  }
  return items;
}

/** Writes `folder`/Metal/Metal.h and its like. */
export async function writeHeaders(folder, cache) {
  const known = {
    classes: new Map([["NSObject", {}]]),
    protocols: new Set(HAND_WRITTEN),
    values: new Set(["NSRange"]),
    aliases: new Map(),
    enums: new Map(),
  };
  for (const [name, [crate, ...imports]] of Object.entries(FRAMEWORKS)) {
    const opening = imports.map((other) => `#import <${other}/${other}.h>`).join("\n") || PRELUDE;
    const body = new Header(known).write(await itemsOf(crate, cache));
    mkdirSync(join(folder, name), { recursive: true });
    writeFileSync(join(folder, name, `${name}.h`), `#pragma once\n${opening}\n${body}\n${ENDINGS[name] ?? ""}\n`);
  }
}
