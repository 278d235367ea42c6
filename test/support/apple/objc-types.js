// Rust's spelling of a type, as Objective-C.
import { splitList } from "./read-rust.js";

const PRIMITIVES = {
  ...Object.fromEntries(
    [8, 16, 32, 64].flatMap((bits) => [
      [`u${bits}`, `uint${bits}_t`],
      [`i${bits}`, `int${bits}_t`],
    ]),
  ),
  ...Object.fromEntries(["char", "short", "int", "long", "float", "double", "void"].map((name) => [`c_${name}`, name])),
  ...Object.fromEntries(["char", "short", "int", "long"].map((name) => [`c_u${name}`, `unsigned ${name}`])),
  c_longlong: "long long",
  c_ulonglong: "unsigned long long",
  f32: "float",
  f64: "double",
  usize: "size_t",
  isize: "ssize_t",
  bool: "BOOL",
  Bool: "BOOL",
  Sel: "SEL",
  NSInteger: "NSInteger",
  NSUInteger: "NSUInteger",
  CFTimeInterval: "double",
  OSType: "uint32_t",
};
const OPAQUE = ["CFAllocator", "CFDictionary", "CVBuffer"];

/** A type that these declarations leave out, and with it whatever uses it. */
export class Unknown extends Error {}

export const protocolName = (name) => (name === "NSObjectProtocol" ? "NSObject" : name);

export class Types {
  /** `known` has the names of classes, protocols and values, and maps each alias to its Rust type. */
  constructor(known, generics = []) {
    Object.assign(this, known, { generics });
  }

  spell(type) {
    const text = type.trim().replace(/,\s*>$/, ">");
    const wrapped = /^(Option|Retained|NonNull)<([^]*)>$/.exec(text);
    const pointer = /^(?:&(?:'\w+ )?(?:mut )?|\*(mut|const) )([^]*)$/.exec(text);
    if (wrapped?.[1] === "Option") return this.spell(wrapped[2]);
    if (wrapped || pointer) return this.#pointerTo((wrapped ?? pointer)[2].trim(), pointer?.[1] === "const");
    if (text in PRIMITIVES) return PRIMITIVES[text];
    if (this.values.has(text)) return text;
    if (this.aliases.has(text)) return this.spell(this.aliases.get(text));
    throw new Unknown(text);
  }

  #pointerTo(target, isConst) {
    const text = target.replace(/,\s*>$/, ">");
    const block = /^block2::DynBlock<\s*dyn Fn\(([^]*?)\)(?: -> ([^+]*))?(?: \+ '_)?\s*>$/.exec(text);
    if (block) {
      const parameters = splitList(block[1]).map((parameter) => this.spell(parameter));
      return `ObjcBlock<${[block[2] ? this.spell(block[2]) : "void", ...parameters].join(", ")}>`;
    }
    // objc2 drops the const of a pointer that is never null.
    if (text === "c_void" && !isConst) return "void*";
    return this.#object(text) ?? `${this.spell(text)}${isConst ? " const" : ""}*`;
  }

  #object(text) {
    const [, name, inside] = /^(\w+)(?:<([^]*)>)?$/.exec(text) ?? [];
    if (name === "Self") return "instancetype";
    if (name === "AnyObject") return "id";
    if (name === "AnyClass") return "Class";
    if (this.generics.includes(name)) return name;
    if (OPAQUE.includes(name)) return `struct ${name}*`;
    if (name === "ProtocolObject") {
      const protocol = inside.trim().replace(/^dyn /, "");
      if (!this.protocols.has(protocol)) throw new Unknown(protocol);
      return `id<${protocolName(protocol)}>`;
    }
    if (this.aliases.has(name)) return this.#object(this.aliases.get(name));
    if (!this.classes.has(name)) return undefined;
    return inside
      ? `${name}<${splitList(inside)
          .map((part) => this.#pointerTo(part))
          .join(", ")}>*`
      : `${name}*`;
  }
}
