// What stands in the way of an export, and where in the user's code it is.

import { fileURLToPath } from "node:url";

/** Holds a stack, which is formatted only if it is needed. */
export interface Site {
  readonly stack?: string;
}

const OWN_CODE = new URL("../..", import.meta.url);
const STACK_DEPTH = 60;
const MOST_LISTED = 30;

export function here(): Site {
  const [site, usual] = [{}, Error.stackTraceLimit];
  Error.stackTraceLimit = STACK_DEPTH;
  Error.captureStackTrace(site);
  Error.stackTraceLimit = usual;
  return site;
}

function usersLine(site: Site | undefined): string | undefined {
  const frames = [...String(site?.stack).matchAll(/^ +at (?:.*? \()?(.*:\d+):\d+\)?$/gm)].map(([, place]) => place);
  const others = [OWN_CODE.href, fileURLToPath(OWN_CODE), "node:"];
  const place = frames.find((each) => !others.some((start) => each.startsWith(start)));
  return place?.startsWith("file:") ? fileURLToPath(place) : place;
}

/** Its message names a thing that Core ML cannot express. */
export class Inexpressible extends Error {}

export class Problems {
  readonly #lines = new Set<string>();

  get count(): number {
    return this.#lines.size;
  }

  add(what: string, site: Site | undefined): void {
    const line = usersLine(site);
    this.#lines.add(line ? `${line}: ${what}` : what);
  }

  /** Runs `work`, and notes what it cannot express. */
  attempt<Result>(site: Site | undefined, work: () => Result): Result | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof Inexpressible)) throw error;
      this.add(error.message, site);
      return undefined;
    }
  }

  check(): void {
    if (this.count === 0) return;
    const lines = [...this.#lines].slice(0, MOST_LISTED);
    if (this.count > MOST_LISTED) lines.push(`and ${this.count - MOST_LISTED} more`);
    throw new Error(`coreml.export: nothing was written, because Core ML cannot express:\n  ${lines.join("\n  ")}`);
  }
}
