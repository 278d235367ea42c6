// Reads an object's #private fields, which only a debugger can see, so that the layers in them are not left out.

import type * as Inspector from "node:inspector";
import { createRequire } from "node:module";
import { uninterrupted } from "../../base/interrupts.js";

const HANDOVER = "metalbook.privateFields";
const PRIVATE_NAME = /#[\p{ID_Start}_$]/u;

const mayHavePrivate = new WeakMap<object, boolean>([[Object.prototype, false]]);

/** For a class whose own private fields hold no tensors or layers. */
export function skipPrivateFields({ prototype }: { prototype: object }): void {
  mayHavePrivate.set(prototype, false);
}

function declaresPrivate(prototype: object | null): boolean {
  if (!prototype) return false;
  let declares = mayHavePrivate.get(prototype);
  if (declares === undefined) {
    const source = typeof prototype.constructor === "function" ? String(prototype.constructor) : "";
    declares = PRIVATE_NAME.test(source) || declaresPrivate(Object.getPrototypeOf(prototype));
    mayHavePrivate.set(prototype, declares);
  }
  return declares;
}

export function hasPrivateFields(object: object): boolean {
  return declaresPrivate(Object.getPrototypeOf(object));
}

/** The private fields that hold objects, by names such as "#inner". It is a copy, and frozen. */
export function readPrivateFields(object: object): Readonly<Record<string, unknown>> {
  const { Session } = createRequire(import.meta.url)("node:inspector") as typeof Inspector;
  const fields: Record<string, unknown> = {};
  const keep = (name: string, value: unknown): void => {
    // A class and its parent may each have a field of this name.
    while (name in fields) name = `#${name}`;
    fields[name] = value;
  };
  uninterrupted(() => {
    const session = new Session();
    // A session with its own thread answers before `post` returns.
    const post = <Answer>(method: string, parameters: object): Answer => {
      let outcome: [Error | null, unknown] | undefined;
      session.post(method, parameters, (error, answer) => (outcome = [error, answer]));
      if (outcome![0]) throw outcome![0];
      return outcome![1] as Answer;
    };
    const idOf = (part: string): string | undefined =>
      post<Inspector.Runtime.EvaluateReturnType>("Runtime.evaluate", {
        expression: `this[Symbol.for("${HANDOVER}")].${part}`,
      }).result.objectId;
    session.connect();
    Reflect.set(globalThis, Symbol.for(HANDOVER), { object, keep });
    try {
      const { privateProperties = [] } = post<{ privateProperties?: Inspector.Runtime.PropertyDescriptor[] }>(
        "Runtime.getProperties",
        { objectId: idOf("object"), ownProperties: true },
      );
      for (const { name, value } of privateProperties) {
        if (value?.type !== "object" || !value.objectId) continue;
        post("Runtime.callFunctionOn", {
          objectId: idOf("keep"),
          functionDeclaration: "function (name, value) { this(name, value); }",
          arguments: [{ value: name }, { objectId: value.objectId }],
        });
      }
    } finally {
      Reflect.deleteProperty(globalThis, Symbol.for(HANDOVER));
      session.disconnect();
    }
  });
  return Object.freeze(fields);
}
