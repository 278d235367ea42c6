// Reads what no property of an object gives: a promise's result, a proxy's target, and private fields.

import type { Runtime, Session } from "node:inspector";
import { createRequire } from "node:module";
import { uninterrupted } from "./interrupts.js";

const HANDOVER = "metalbook.internals";
const SLOT = `globalThis[Symbol.for("${HANDOVER}")]`;
const SLOTS = /^\[\[(?:PromiseState|PromiseResult|Target|Entries|WeakRefTarget)\]\]$/;

type Property = Pick<Runtime.InternalPropertyDescriptor, "name" | "value">;

/** A session on its own thread answers at once. */
function ask<Answer>(session: Session, method: string, parameters: object): Answer {
  let [failure, answer]: [Error | null, unknown] = [null, undefined];
  session.post(method, parameters, (error, result) => ([failure, answer] = [error, result]));
  if (failure) throw failure;
  return answer as Answer;
}

function readInternals(object: object): [name: string, value: unknown][] {
  // While a session is open, a process that signals itself loses its inspector, and so its interrupts.
  const session = new (createRequire(import.meta.url)("node:inspector") as typeof import("node:inspector")).Session();
  session.connect();
  const slots = globalThis as Record<symbol, unknown>;
  slots[Symbol.for(HANDOVER)] = object;
  try {
    const { objectId } = ask<Runtime.EvaluateReturnType>(session, "Runtime.evaluate", { expression: SLOT }).result;
    const { internalProperties = [], privateProperties = [] } = ask<Record<string, Property[] | undefined>>(
      session,
      "Runtime.getProperties",
      { objectId, ownProperties: true, nonIndexedPropertiesOnly: true },
    );
    const found = [...internalProperties.filter(({ name }) => SLOTS.test(name)), ...privateProperties].filter(
      ({ value }) => value,
    );
    ask(session, "Runtime.callFunctionOn", {
      objectId,
      functionDeclaration: `function (...values) { ${SLOT} = values; }`,
      arguments: found.map(({ value }) => value),
    });
    return found.map(({ name }, at) => [name, (slots[Symbol.for(HANDOVER)] as unknown[])[at]]);
  } finally {
    delete slots[Symbol.for(HANDOVER)];
    session.disconnect();
  }
}

/** By names such as `[[PromiseResult]]` and `#count`. It runs none of the object's code. */
export function internalsOf(object: object): [name: string, value: unknown][] {
  return uninterrupted(() => readInternals(object));
}
