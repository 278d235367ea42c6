// From a library or a kernel to a file that a host can load.
import { writeFileSync } from "node:fs";
import type { LibrarySource, PipelineSource } from "../../device/backend.js";
import type { Shader } from "../../msl/shader.js";
import { shaderErrorFromLog } from "../../msl/translate/compiler-log.js";
import type { Line } from "../../msl/translate/edits.js";
import { Translation } from "../../msl/translate/translation.js";
import { cached } from "./shader-cache.js";

export interface BuildOptions {
  readonly fastMath: boolean;
  /** A user's shader, which may stray out of bounds. */
  readonly guarded?: boolean;
  /** Slow code that can say where it faulted. */
  readonly diagnostic?: boolean;
  /** The threadgroup size that the code must leave room for. */
  readonly maxThreads?: number;
}

/** A C++ compiler. Its methods give the compiler's log if the code has errors. */
export interface Compiler {
  readonly target: "cpu" | "cuda";
  /** Changes with the compiler's version and with the hardware that it builds for. */
  readonly identity: string;
  flags(options: BuildOptions): string[];
  check(code: string): string | undefined;
  build(code: string, flags: readonly string[], output: string): string | undefined;
}

export interface Binary {
  readonly path: string;
  readonly lines: readonly Line[];
}

const translations = new WeakMap<Shader, Translation>();

function translationOf(shader: Shader): Translation {
  if (!translations.has(shader)) translations.set(shader, new Translation(shader));
  return translations.get(shader)!;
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
  const lines = translationOf(shader).kernel({ ...source, guarded: !builtIn });
  const flags = compiler.flags({ ...options, fastMath, guarded: !builtIn });
  return {
    lines,
    path: compileCached(lines, [compiler.identity, ...flags], (code, output) => compiler.build(code, flags, output)),
  };
}
