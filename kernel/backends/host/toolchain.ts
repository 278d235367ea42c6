// From a library or a kernel to a file that a host can load.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { lazyModule } from "../../base/lazy.js";
import type { LibrarySource, PipelineSource, Size } from "../../device/backend.js";
import type { BuiltInSource } from "../../device/built-in.js";
import type { KernelGuards } from "../../msl/bounds/guards.js";
import type { Outline } from "../../msl/debug/outline.js";
import { ShaderError } from "../../msl/shader-error.js";
import type { Shader } from "../../msl/shader.js";
import { shaderErrorFromLog } from "../../msl/translate/compiler-log.js";
import type { Line } from "../../msl/translate/edits.js";
import type { Translation } from "../../msl/translate/translation.js";
import { type Attempt, Build, type Compilation } from "./builds.js";
import { digest, digestOfFolder } from "./shader-cache.js";

/** A build for some dispatches only. */
export interface Tuning {
  readonly macros?: Readonly<Record<string, number>>;
  /** On the CPU, fewer rewrites than usual: only the splitting at barriers, or not even that. */
  readonly rewrites?: "barriers" | "none";
  /** For a dispatch like one that has passed, whose repeatable reads need no checks. */
  readonly repeat?: boolean;
  /** The threadgroup size that the code must leave room for. */
  readonly maxThreads?: number;
  /** A launch of its own shape, in which each of the device's threads runs several of the grid's. */
  readonly launch?: { readonly threadgroup: Size; readonly repeats: number };
}

export interface BuildOptions extends Tuning {
  readonly fastMath: boolean;
  /** A user's shader, which may stray out of bounds. */
  readonly guarded?: boolean;
  /** Its body runs a whole threadgroup. */
  readonly inPhases?: boolean;
  /** So long that the compiler must leave out what takes it more than linear time. */
  readonly isLong?: boolean;
  /** Code that is vectorized by hand. */
  readonly isRoutine?: boolean;
  /** Its compile matters more than its speed. */
  readonly isQuick?: boolean;
  /** Slow code that can say where it faulted. */
  readonly diagnostic?: boolean;
  /** A diagnostic build that also reports every load and store. */
  readonly checked?: boolean;
  /** A diagnostic build that reports every statement. */
  readonly recorded?: boolean;
  /** Such a build that is faster, and may merge loads. */
  readonly optimized?: boolean;
}

/** A C++ compiler. */
export interface Compiler {
  readonly target: "cpu" | "cuda";
  /** With its version. */
  readonly name: string;
  /** What it builds for, where the device's name does not say. */
  readonly instructions?: string;
  /** Changes with the compiler's version and with the hardware that it builds for. */
  readonly identity: string;
  flags(options: BuildOptions): string[];
  /** Only looks for errors. What it writes is of no use. */
  check(code: string): Compilation;
  build(code: string, flags: readonly string[]): Compilation;
  /** Ends the processes that it kept for compiling side by side. */
  trim?(): void;
}

export interface Binary {
  readonly path: string;
  readonly lines: readonly Line[];
  readonly inPhases: boolean;
}

/**
 * Stands for the code that turns a shader's text into its outline and its C++. It is read as that code loads, since
 * an upgrade may replace the files under a running kernel.
 */
export const translatorIdentity: string = digest(
  [
    digestOfFolder(fileURLToPath(new URL("../../msl", import.meta.url)), ".js"),
    ...["../../device/built-in.js", "./toolchain.js"].map((path) =>
      readFileSync(new URL(path, import.meta.url), "utf8"),
    ),
  ].join(),
).toString("hex");

/** With a warm cache, tensor work needs none of the translator's 60 modules. */
const translator = lazyModule<{ Translation: typeof Translation }>(
  "../../msl/translate/translation.js",
  import.meta.url,
);
const translations = new WeakMap<Shader, Translation>();

function translationOf(shader: Shader): Translation {
  if (!translations.has(shader)) translations.set(shader, new (translator().Translation)(shader));
  return translations.get(shader)!;
}

const guards = new WeakMap<PipelineSource, Record<"all" | "repeat", KernelGuards>>();

/** What a user's kernel checks, in its first build and in the one for repeats. */
export function guardsOf(source: PipelineSource): Record<"all" | "repeat", KernelGuards> {
  if (!guards.has(source)) {
    const [all, repeat] = ([undefined, "repeatable"] as const).map((unchecked) =>
      translationOf(source.library.shader).guardsOf({ ...source, unchecked }),
    );
    guards.set(source, { all, repeat });
  }
  return guards.get(source)!;
}

export type KernelOptions = Omit<BuildOptions, "fastMath">;
type Version = Omit<Binary, "path">;

const codeOf = (lines: readonly Line[]): string => lines.map(({ text }) => text).join("\n");

function attemptAt(lines: readonly Line[], start: (code: string) => Compilation): Attempt {
  return { start: () => start(codeOf(lines)), errorFrom: (log) => shaderErrorFromLog(log, lines) };
}

function buildOf(
  lines: readonly Line[],
  key: readonly string[],
  start: (code: string) => Compilation,
  cost: number,
): Build {
  const attempt = (index: number): Attempt | undefined => (index === 0 ? attemptAt(lines, start) : undefined);
  return new Build({ key: [...key, codeOf(lines)], cost, attempt });
}

/** An entry in the cache records that the library passed. */
export function checkLibrary(compiler: Compiler, { shader }: LibrarySource): void {
  buildOf(translationOf(shader).whole(), [compiler.identity], (code) => compiler.check(code), Infinity).finish();
}

/** The fast version, if there is one. The plain one either works, or shows a mistake without our rewriting in the way. */
function* versionsOf(compiler: Compiler, source: PipelineSource, options: KernelOptions): Generator<Version, void> {
  const { library, kernel, layout, constants } = source;
  const [translation, guarded] = [translationOf(library.shader), !library.builtIn];
  const isFastCpu = compiler.target === "cpu" && !options.diagnostic;
  const unchecked = options.repeat ? "repeatable" : isFastCpu ? "forward" : undefined;
  const specialization = { kernel, layout, constants, guarded, unchecked } as const;
  const mayBeSplit = isFastCpu && options.rewrites !== "none";
  const vectorizes = guarded && !options.rewrites;
  const inlined = mayBeSplit && guarded && translation.inlinedInPhases(specialization, vectorizes);
  if (inlined && library.shader.hasOneBuild) checkLibrary(compiler, library);
  const phases = inlined || (mayBeSplit && translation.kernelInPhases(specialization, vectorizes));
  if (phases) yield { lines: phases, inPhases: true };
  if (options.checked) yield { lines: translation.kernelWithChecks(specialization), inPhases: false };
  yield { lines: translation.kernel(specialization), inPhases: false };
}

function flagsOf(compiler: Compiler, { library }: PipelineSource, options: KernelOptions): string[] {
  return compiler.flags({ ...options, fastMath: library.fastMath, guarded: !library.builtIn });
}

// In tokens. ggml's largest kernels have half as many.
const longestUsual = 20_000;

/** Yields each build that it needs before it waits for it, so that the caller may do something else meanwhile. */
export function* buildsOfKernel(
  compiler: Compiler,
  source: PipelineSource,
  options: KernelOptions,
  cost: number,
): Generator<Build, Binary> {
  let mistake: unknown;
  for (const { lines, inPhases } of versionsOf(compiler, source, options)) {
    const flags = flagsOf(compiler, source, { ...options, inPhases, isLong: lines.length > longestUsual });
    const build = buildOf(lines, [compiler.identity, ...flags], (code) => compiler.build(code, flags), cost);
    yield build;
    try {
      return { path: build.finish(), lines, inPhases };
    } catch (error) {
      if (!(error instanceof ShaderError)) throw error;
      mistake = error;
    }
  }
  throw mistake;
}

/** It goes ahead of whatever else is queued. */
export function buildKernel(compiler: Compiler, source: PipelineSource, options: KernelOptions = {}): Binary {
  const builds = buildsOfKernel(compiler, source, options, Infinity);
  for (let step = builds.next(); ; step = builds.next()) if (step.done) return step.value;
}

/** The outline of a build for `kernel.debug` may show that it is not needed. */
export function recordedKernel(compiler: Compiler, source: PipelineSource): { outline: Outline; build(): Binary } {
  const { lines, outline } = translationOf(source.library.shader).recordedKernel({ ...source, guarded: true });
  const flags = flagsOf(compiler, source, { diagnostic: true, recorded: true });
  const [key, start] = [[compiler.identity, ...flags], (code: string): Compilation => compiler.build(code, flags)];
  return { outline, build: () => ({ path: buildOf(lines, key, start, Infinity).finish(), lines, inPhases: false }) };
}

/** It is translated only if the cache lacks it. */
export function builtInBuild(compiler: Compiler, source: BuiltInSource, tuning: Tuning = {}): Build {
  const { name, text, isQuick } = source;
  const attempt = (index: number): Attempt | undefined => {
    for (const { lines, inPhases } of versionsOf(compiler, source, tuning)) {
      const flags = flagsOf(compiler, source, { ...tuning, isQuick, inPhases });
      if (index-- === 0) return attemptAt(lines, (code) => compiler.build(code, flags));
    }
    return undefined;
  };
  const flags = [false, true].flatMap((inPhases) => flagsOf(compiler, source, { ...tuning, isQuick, inPhases }));
  return new Build({ key: [compiler.identity, translatorIdentity, ...flags, name, text], cost: text.length, attempt });
}
