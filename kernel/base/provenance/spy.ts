// Watches calls to Node's functions, and tells whose code made them.

import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";
import { distUrl } from "../installation/package-root.js";

/**
 * Calls `before` ahead of each call of the function, and lets it change the arguments. The function keeps its name and
 * properties.
 */
export function spy(owner: object, name: string, before: (values: unknown[], isNew: boolean) => void): void {
  const functions = owner as Record<string, Function | undefined>;
  // Some functions exist on one platform only.
  if (!functions[name]) return;
  functions[name] = new Proxy(functions[name], {
    apply: (target, self, values) => (before(values, false), Reflect.apply(target, self, values)),
    construct: (target, values, newTarget) => (before(values, true), Reflect.construct(target, values, newTarget)),
  });
}

/** In a context of its own, since an interrupt could leave the cells' `Error` changed. */
const CAPTURE = `Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName() ?? "");
(depth) => ((Error.stackTraceLimit = depth), new Error().stack)`;
let capture: ((depth: number) => string[]) | undefined;

const WATCHERS = /\/(?:provenance\/(?:spy|watch-reads|events)|recording\/(?:clock-reads|recorder))\.js$/;

/** The scripts of about that many calls on the stack, from the innermost, less those that do the watching. */
export function callers(count: number): string[] {
  const scripts = (capture ??= runInNewContext(CAPTURE) as (depth: number) => string[])(count + 6).slice(1);
  const first = scripts.findIndex((script) => !isOurs(script) || !WATCHERS.test(script));
  return first < 0 ? [] : scripts.slice(first).filter(Boolean);
}

export const isNodes = (script: string): boolean => script.startsWith("node:");
export const isInPackage = (script: string): boolean => script.includes("/node_modules/");
/** `within` is a folder or a file of the kernel's. */
export const isOurs = (script: string, within: string = ""): boolean => script.startsWith(distUrl + within);

/** Undefined for anything but a path, such as a descriptor. */
export function pathIn(value: unknown): string | undefined {
  if (value instanceof URL) return value.protocol === "file:" ? fileURLToPath(value) : undefined;
  const path = Buffer.isBuffer(value) ? value.toString() : value;
  return typeof path === "string" && !path.includes("\0") ? path : undefined;
}
