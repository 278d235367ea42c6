import type { Debugger, Runtime, Session } from "node:inspector";
import { connectToMainThread } from "../interrupter.js";
import type { Source } from "../scripts.js";
import { pathOfCell } from "./cell-paths.js";
import { PROBE } from "./names.js";
import type { Probe } from "./probe.js";

/** V8 lists no more break locations than this at a time. */
const LOCATIONS_PER_CALL = 1000;

/** A value on the main thread. */
export class Remote {
  readonly argument: Runtime.CallArgument;

  constructor({ objectId, value, unserializableValue }: Runtime.RemoteObject) {
    this.argument = { objectId, value, unserializableValue };
  }
}

export interface UserSource extends Source {
  path: string;
}

export interface UserPlace {
  source: UserSource;
  /** From 1, as the debug adapter protocol counts. */
  line: number;
  column: number;
}

interface Evaluated {
  result: Runtime.RemoteObject;
  exceptionDetails?: Runtime.ExceptionDetails;
}

/** The main thread through V8's inspector, in terms of the user's own text. */
export class Target {
  readonly session: Session = connectToMainThread();
  /** From script ids to URLs, for scripts that may be the user's. */
  readonly scripts = new Map<string, string>();
  readonly #sources = new Map<string, Promise<UserSource | undefined>>();
  readonly #probe = this.#evaluate("Runtime.evaluate", { expression: `this[Symbol.for("${PROBE}")]()` });

  post<Result>(method: string, parameters: object = {}): Promise<Result> {
    return new Promise((resolve, reject) =>
      this.session.post(method, parameters, (error, result) => (error ? reject(error) : resolve(result as Result))),
    );
  }

  /** Calls a method of the probe. Arguments are JSON or `Remote`. */
  async call<Name extends keyof Probe>(name: Name, ...values: unknown[]): Promise<ReturnType<Probe[Name]>> {
    return (await this.#call(name, values, true)).value;
  }

  /** The same, for a result that stays on the main thread. */
  async callForRemote(name: keyof Probe, ...values: unknown[]): Promise<Remote> {
    return new Remote(await this.#call(name, values, false));
  }

  /** Evaluates TypeScript in a paused frame, or at the top level. */
  async evaluate(code: string, callFrameId?: string): Promise<Remote> {
    const parameters = { expression: await this.call("compile", code), callFrameId, objectGroup: "evaluated" };
    return new Remote(
      await this.#evaluate(callFrameId ? "Debugger.evaluateOnCallFrame" : "Runtime.evaluate", parameters),
    );
  }

  sourceOf(scriptId: string): Promise<UserSource | undefined> {
    const url = this.scripts.get(scriptId);
    if (url && !this.#sources.has(scriptId)) {
      const named = (source?: Source): UserSource | undefined =>
        source && { ...source, path: url.startsWith("cell:") ? pathOfCell(source.text) : source.name };
      this.#sources.set(scriptId, this.call("sourceOf", url).then(named));
    }
    return this.#sources.get(scriptId) ?? Promise.resolve(undefined);
  }

  /** Locations must share a script. Those in generated code give undefined. */
  async locate(locations: Debugger.Location[]): Promise<(UserPlace | undefined)[]> {
    const source = locations.length > 0 && (await this.sourceOf(locations[0].scriptId));
    if (!source) return [];
    const positions = locations.map(({ lineNumber, columnNumber = 0 }) => ({ line: lineNumber, column: columnNumber }));
    const found = await this.call("locate", this.scripts.get(locations[0].scriptId), positions);
    return found.map((position) =>
      position ? { source, line: position.line + 1, column: position.column + 1 } : undefined,
    );
  }

  /** For each of the user's lines that has code, where execution first reaches it. */
  async entriesOfLines(scriptId: string): Promise<Map<number, Debugger.Location>> {
    const entries = new Map<number, Debugger.Location>();
    for (let start: Debugger.Location = { scriptId, lineNumber: 0, columnNumber: 0 }; ;) {
      const { locations } = await this.post<{ locations: Debugger.Location[] }>("Debugger.getPossibleBreakpoints", {
        start,
      });
      for (const [i, place] of (await this.locate(locations)).entries()) {
        if (place && !entries.has(place.line)) entries.set(place.line, locations[i]);
      }
      if (locations.length < LOCATIONS_PER_CALL) return entries;
      start = locations.at(-1)!;
    }
  }

  async #call(name: keyof Probe, values: unknown[], returnByValue: boolean): Promise<Runtime.RemoteObject> {
    return this.#evaluate("Runtime.callFunctionOn", {
      objectId: (await this.#probe).objectId,
      functionDeclaration: `function (...values) { return this.${name}(...values); }`,
      arguments: values.map((value) => (value instanceof Remote ? value.argument : { value })),
      returnByValue,
      objectGroup: "evaluated",
    });
  }

  async #evaluate(method: string, parameters: object): Promise<Runtime.RemoteObject> {
    const { result, exceptionDetails } = await this.post<Evaluated>(method, { ...parameters, silent: true });
    if (!exceptionDetails) return result;
    const { exception, text } = exceptionDetails;
    throw new Error(String(exception?.description ?? exception?.value ?? text).split("\n    at ")[0]);
  }
}
