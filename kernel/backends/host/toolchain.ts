// From a library or a kernel to a file that a host can load.
import { writeFileSync } from "node:fs";
import type { LibrarySource, PipelineSource, Size } from "../../device/backend.js";
import type { KernelGuards } from "../../msl/bounds/guards.js";
import { ShaderError } from "../../msl/shader-error.js";
import type { Shader } from "../../msl/shader.js";
import { shaderErrorFromLog } from "../../msl/translate/compiler-log.js";
import type { Line } from "../../msl/translate/edits.js";
import { Translation } from "../../msl/translate/translation.js";
import { cached } from "./shader-cache.js";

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
  /** Slow code that can say where it faulted. */
  readonly diagnostic?: boolean;
  /** A diagnostic build that also reports every load and store. */
  readonly checked?: boolean;
}

/** A C++ compiler. Its methods give the compiler's log if the code has errors. */
export interface Compiler {
  readonly target: "cpu" | "cuda";
  /** With its version. */
  readonly name: string;
  /** What it builds for, where the device's name does not say. */
  readonly instructions?: string;
  /** Changes with the compiler's version and with the hardware that it builds for. */
  readonly identity: string;
  flags(options: BuildOptions): string[];
  check(code: string): string | undefined;
  build(code: string, flags: readonly string[], output: string): string | undefined;
}

export interface Binary {
  readonly path: string;
  readonly lines: readonly Line[];
  readonly inPhases: boolean;
}

const translations = new WeakMap<Shader, Translation>();

function translationOf(shader: Shader): Translation {
  if (!translations.has(shader)) translations.set(shader, new Translation(shader));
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

function compileCached(
  lines: readonly Line[],
  key: readonly string[],
  run: (code: string, output: string) => string | undefined,
): string {
  const code = lines.map(({ text }) => text).join("\n");
  return cached([...key, code], (output) => {
    const log = run(code, output);
    if (log !== undefined) throw shaderErrorFromLog(log, lines);
  });
}

/** An empty entry in the cache records that the library passed. */
export function checkLibrary(compiler: Compiler, { shader }: LibrarySource): void {
  compileCached(translationOf(shader).whole(), [compiler.identity], (code, output) => {
    writeFileSync(output, "");
    return compiler.check(code);
  });
}

export function buildKernel(
  compiler: Compiler,
  source: PipelineSource,
  options: Omit<BuildOptions, "fastMath"> = {},
): Binary {
  const { shader, fastMath, builtIn } = source.library;
  const [translation, guarded] = [translationOf(shader), !builtIn];
  const build = (lines: readonly Line[], inPhases: boolean): Binary => {
    const flags = compiler.flags({ ...options, fastMath, guarded, inPhases });
    const path = compileCached(lines, [compiler.identity, ...flags], (code, output) =>
      compiler.build(code, flags, output),
    );
    return { path, lines, inPhases };
  };
  const isFastCpu = compiler.target === "cpu" && !options.diagnostic;
  const unchecked = options.repeat ? "repeatable" : isFastCpu ? "forward" : undefined;
  const mayBeSplit = isFastCpu && options.rewrites !== "none";
  const phases =
    mayBeSplit && translation.kernelInPhases({ ...source, guarded, unchecked }, guarded && !options.rewrites);
  try {
    if (phases) return build(phases, true);
  } catch (error) {
    // The plain build either works, or shows the user's mistake without our rewriting in the way.
    if (!(error instanceof ShaderError)) throw error;
  }
  return build(translation.kernel({ ...source, guarded, unchecked }), false);
}
