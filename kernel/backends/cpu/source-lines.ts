// From an instruction of a diagnostic build to the user's token: the innermost one, which our inlined headers lie
// within. GCC comes with binutils, whose addr2line knows. A Mac has none, and its linker leaves debugging information
// behind, so Clang's builds carry a table of their own.
import { spawnSync } from "node:child_process";
import type { Token } from "../../msl/token.js";
import { generatedFileName } from "../../msl/translate/compiler-log.js";
import type { Binary } from "../host/toolchain.js";

/**
 * Adds the LineRows of native/metal_stdlib/runtime/abi.h to Clang's assembly. Our headers have no lines of their own
 * there, so each `.loc` already names the user's.
 */
export function withLineTable(assembly: string, symbolPrefix: string): string {
  const files = [...assembly.matchAll(/^\s*\.file\s+(\d+) (.*)$/gm)];
  const generated = new Set(files.filter(([, , name]) => name.includes(`${generatedFileName}"`)).map(([, id]) => id));
  const rows: string[] = [];
  // Lfunc_end stops a function's last line from running on into the next.
  const labelled = assembly.replace(/^\t\.loc\s+(\d+) (\d+)|^\.?Lfunc_end\d+:/gm, (text, file, line) => {
    const label = `L_mb_row${rows.length}`;
    rows.push(`\t.quad ${label}, ${generated.has(file) ? line : 0}`);
    return `${label}:\n${text}`;
  });
  const table = `${symbolPrefix}_mb_lines`;
  return [labelled, "\t.data", "\t.p2align 3", `\t.globl ${table}`, `${table}:`, ...rows, "\t.quad 0, 0\n"].join("\n");
}

function linesFromTable(table: Buffer, instructions: readonly number[]): number[] {
  const rows = Array.from({ length: table.length / 8 }, (_, i) => ({
    start: table.readUInt32LE(8 * i),
    line: table.readUInt32LE(8 * i + 4),
  })).sort((a, b) => a.start - b.start);
  return instructions.map((instruction) => rows.findLast(({ start }) => start <= instruction)?.line ?? 0);
}

function linesFromBinutils(path: string, instructions: readonly number[]): number[] {
  const input = instructions.map((instruction) => instruction.toString(16)).join("\n");
  const { stdout } = spawnSync("addr2line", ["-a", "-i", "-e", path], { input, encoding: "utf8", maxBuffer: 1 << 28 });
  const chains = (stdout ?? "").split(/^0x\w+$/m).slice(1);
  const line = new RegExp(`${generatedFileName}:(\\d+)`);
  return instructions.map((_, i) => Number(line.exec(chains[i] ?? "")?.[1] ?? 0));
}

/** `table` is the host's answer to "lines". Instructions count from the start of the binary. */
export function tokensAt(
  { path, lines }: Binary,
  table: Buffer,
  instructions: readonly number[],
): (Token | undefined)[] {
  const numbers = table.length > 0 ? linesFromTable(table, instructions) : linesFromBinutils(path, instructions);
  return numbers.map((number) => lines[number - 1]?.token);
}
