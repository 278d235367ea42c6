// Reads and writes Core ML's protobuf messages by field name.

import { createRequire } from "node:module";
import type { Root, Type } from "protobufjs";
import { exactly } from "../whole-numbers.js";
import { SCHEMA } from "./schema.js";

let root: Root | undefined;

/** A field is "NUMBER NAME TYPE", with "*" after the type if it repeats. */
export function fieldsOf(message: string): { id: number; name: string; type: string; repeated: boolean }[] {
  return [...SCHEMA[message].matchAll(/(\d+) (\w+) (\w+)(\*?)/g)].map(([, id, name, type, star]) => ({
    id: Number(id),
    name,
    type,
    repeated: star === "*",
  }));
}

function typeNamed(name: string): Type {
  if (!root) {
    const protobuf: typeof import("protobufjs") = createRequire(import.meta.url)("protobufjs/light.js");
    root = new protobuf.Root();
    for (const message of Object.keys(SCHEMA)) {
      const declared = new protobuf.Type(message);
      for (const { id, name, type, repeated } of fieldsOf(message)) {
        declared.add(new protobuf.Field(name, id, type, repeated ? "repeated" : undefined));
      }
      root.add(declared);
    }
    root.resolveAll();
  }
  return root.lookupType(name);
}

/** `fields` is by name, with objects for messages and arrays for what repeats. */
export function encodeMessage(name: string, fields: Record<string, unknown>): Uint8Array {
  return typeNamed(name).encode(fields).finish();
}

/** 64-bit integers come as objects. */
const toNumber = (field: unknown): number =>
  typeof field === "object" ? (field as { toNumber(): number }).toNumber() : Number(field);
const toInteger = (field: unknown): number | bigint => exactly(BigInt(String(field)));

/** An absent field reads as zero, or as empty. */
export class Message {
  private constructor(
    private readonly type: Type,
    private readonly fields: Record<string, unknown>,
  ) {}

  static decode(name: string, bytes: Uint8Array): Message {
    const type = typeNamed(name);
    try {
      return new Message(type, type.decode(bytes) as never);
    } catch (cause) {
      const { message } = cause as Error;
      const isCut = message.startsWith("index out of range");
      const problem = isCut ? "it is truncated, or is not a Core ML model" : "it is damaged, or is not a Core ML model";
      throw new Error(`${problem} (${message})`, { cause });
    }
  }

  has(name: string): boolean {
    return Object.hasOwn(this.fields, name);
  }

  /** The first field that is present, among those whose number is at least `leastId`: the choice of a "oneof". */
  choice(leastId: number = 1): string | undefined {
    return Object.keys(this.fields).find((name) => this.type.fields[name]?.id >= leastId && !this.#isEmptyList(name));
  }

  number(name: string): number {
    return toNumber(this.#get(name));
  }

  numbers(name: string): number[] {
    return (this.#get(name) as unknown[]).map(toNumber);
  }

  /** An int64 that names something, and so has to be exact. */
  integer(name: string): number | bigint {
    return toInteger(this.#get(name));
  }

  integers(name: string): (number | bigint)[] {
    return (this.#get(name) as unknown[]).map(toInteger);
  }

  flag(name: string): boolean {
    return this.#get(name) as boolean;
  }

  /** An enumeration whose members are numbered from 0. */
  member<const Name>(name: string, members: readonly Name[]): Name {
    const member = members[this.number(name)];
    if (member === undefined) throw new Error(`${this.type.name}.${name} has the unknown value ${this.number(name)}`);
    return member;
  }

  text(name: string): string {
    return this.#get(name) as string;
  }

  texts(name: string): string[] {
    return this.#get(name) as string[];
  }

  bytes(name: string): Uint8Array {
    return this.has(name) ? (this.#get(name) as Uint8Array) : new Uint8Array();
  }

  child(name: string): Message {
    const fields = this.#get(name);
    const type = this.type.fields[name].resolvedType as Type;
    return new Message(type, (fields ?? type.create()) as never);
  }

  children(name: string): Message[] {
    const list = this.#get(name) as Record<string, unknown>[];
    return list.map((fields) => new Message(this.type.fields[name].resolvedType as Type, fields));
  }

  /** A map from strings to messages. */
  entries(name: string): Map<string, Message> {
    return new Map(this.children(name).map((entry) => [entry.text("key"), entry.child("value")]));
  }

  #isEmptyList(name: string): boolean {
    return this.type.fields[name].repeated && (this.fields[name] as unknown[]).length === 0;
  }

  #get(name: string): unknown {
    if (!this.type.fields[name]) throw new Error(`The schema declares no ${this.type.name}.${name}.`);
    return this.fields[name];
  }
}
