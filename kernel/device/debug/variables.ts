// What a debugger shows of a statement that is about to run.
import { isDeepStrictEqual } from "node:util";
import { ShaderVariable } from "../../base/shader-debugger.js";
import type { Probe } from "../../msl/debug/outline.js";
import type { Planned } from "../inspection/observed.js";
import { nameOf, nameThreads } from "./groups.js";
import { type Pointee, pointeeOf } from "./pointees.js";
import type { Recording, Stored } from "./recording.js";
import { abridge, formatValue } from "./summary.js";
import type { ShaderValue } from "./values.js";
import type { Visit } from "./visits.js";

type Member = [name: string, variable: ShaderVariable];

const [DIGITS, ROOM, MOST_ELEMENTS] = [7, 40, 256];

function single(value: ShaderValue): ShaderVariable {
  const members = (): Member[] => Object.entries(value as object).map(([key, part]) => [key, single(part)]);
  return new ShaderVariable(formatValue(value, DIGITS), typeof value === "object" ? members : undefined);
}

/** Lets an expression say `v.x` of a vector. */
function withComponents(value: ShaderValue): unknown {
  if (typeof value !== "object") return value;
  if (!Array.isArray(value))
    return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, withComponents(field)]));
  const parts = value.map(withComponents);
  for (const [i, part] of parts.length <= 4 ? parts.entries() : [])
    for (const names of ["xyzw", "rgba"]) Object.defineProperty(parts, names[i], { value: part });
  return parts;
}

function pointer(text: string, { isWritable, length, read }: Pointee): ShaderVariable {
  const elements = (): Member[] =>
    Array.from({ length: Math.min(length, MOST_ELEMENTS) }, (_, i) => [String(i), single(read(i))]);
  return new ShaderVariable(
    `${text} (${length} ${length === 1 ? "element" : "elements"}${isWritable ? ", as before the dispatch" : ""})`,
    elements,
  );
}

/** Lets an expression say `a[i]`. */
function indexable(name: string, pointee: Pointee | undefined): object {
  const get = (_: object, key: string | symbol): unknown => {
    if (!pointee || pointee.isWritable)
      throw new TypeError(
        `"${name}" cannot be indexed here, since the kernel may write to it. Copy the element to a variable.`,
      );
    return withComponents(pointee.read(Number(key)));
  };
  return new Proxy({}, { get });
}

/** Some of the threads of a visit. */
export class ThreadView {
  /** Their places in the visit's `lanes`. */
  private readonly places: readonly number[];
  readonly lanes: readonly number[];

  constructor(
    private readonly planned: Planned,
    private readonly recording: Recording,
    private readonly visit: Visit,
    followed: ReadonlySet<number> | undefined,
  ) {
    this.places = visit.lanes.flatMap((lane, k) => (followed?.has(lane) === false ? [] : k));
    this.lanes = this.places.map((k) => visit.lanes[k]);
  }

  threads(): Member {
    const { threads, grid } = this.recording;
    const name = nameThreads(
      this.lanes.map((lane) => threads[lane]),
      grid.threads,
    );
    return ["(running)", new ShaderVariable(name)];
  }

  variables(): Member[] {
    return this.members(this.recording.variablesAt(this.visit, "before"), "before");
  }

  /** Of a visit that has ended. */
  stores(): Member[] {
    const stores = this.visit.site.sets.filter(({ kind }) => kind === "store");
    return this.members(stores, "after");
  }

  memory(): Member[] {
    const { recording, visit } = this;
    return recording
      .memoryAt(visit)
      .map(([name, stored]) => [`${name} (at the last barrier)`, single(recording.value(stored))]);
  }

  /** As JavaScript, in each thread. */
  evaluate(expression: string): unknown[] {
    const { recording, visit } = this;
    const words = new Set(expression.match(/\w+/g));
    const indexed = new Set(expression.match(/\w+(?=\s*\[)/g));
    const used = recording.variablesAt(visit, "before").filter(({ name }) => words.has(name));
    const plain = expression
      .replace(/(?<![\w.])(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)[fhu]\b/gi, "$1")
      .replace(/\bthis->/g, "this.");
    const compute = new Function("isnan", "scope", `with (scope) return (${plain}\n);`);
    return this.places.map((k) => {
      const valueOf = (probe: Probe): unknown => {
        const stored = recording.find(visit, k, probe, "before");
        const isIndexed = stored?.type.kind === "p" && indexed.has(probe.name);
        return isIndexed
          ? indexable(probe.name, pointeeOf(this.planned, recording, stored))
          : withComponents(recording.value(stored));
      };
      const scope = Object.fromEntries(used.map((probe) => [probe.name, valueOf(probe)]));
      return compute.call(scope.this, Number.isNaN, scope);
    });
  }

  private variable(stored: Stored | undefined): ShaderVariable {
    const value = this.recording.value(stored);
    const pointee = stored && pointeeOf(this.planned, this.recording, stored);
    return pointee ? pointer(String(value), pointee) : single(value);
  }

  private members(probes: readonly Probe[], when: "before" | "after"): Member[] {
    const { recording, visit, lanes } = this;
    return probes.flatMap((probe): Member[] => {
      const found = this.places.map((k) => recording.find(visit, k, probe, when));
      if (!found.some(Boolean)) return [];
      const values = found.map((stored) => recording.value(stored));
      if (values.every((value) => isDeepStrictEqual(value, values[0]))) return [[probe.name, this.variable(found[0])]];
      const texts = values.map((value) => formatValue(value, 4));
      const byThread = (): Member[] =>
        found.map((stored, i) => [
          `thread ${nameOf(recording.threads[lanes[i]], recording.grid.threads)}`,
          this.variable(stored),
        ]);
      return [[probe.name, new ShaderVariable(abridge(texts, ", ", ROOM), byThread)]];
    });
  }
}
