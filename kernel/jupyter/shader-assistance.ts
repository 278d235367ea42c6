// Completion and inspection in `%%metal` cells. Neither needs the running program.
import { completeShader, describeShader, describeShaderName } from "../msl/assist/assist.js";
import type { Entry } from "../msl/assist/entry.js";
import type { Completions } from "./protocol/requests.js";

/** The magic becomes blanks, so that offsets stay. */
const shaderIn = (code: string): string => code.replace(/%%\w+/g, (magic) => " ".repeat(magic.length));

const WIDEST_SIGNATURE = 90;

/** A line for each parameter, where a tooltip would otherwise break in the middle of a word. */
function wrapped({ kind, signature }: Entry): string {
  if (signature.length <= WIDEST_SIGNATURE || (kind !== "function" && kind !== "method")) return signature;
  let depth = 0;
  return signature.replace(/[(<[{)>\]}]|, /g, (mark) => {
    depth += "(<[{".includes(mark) ? 1 : mark === ", " ? 0 : -1;
    return depth === 1 && (mark === "(" || mark === ", ") ? `${mark.trim()}\n    ` : mark;
  });
}

/** A cell's comment that Markdown would change is shown in the block of code. */
const isPlain = ({ summary }: Entry): boolean => !/[<>[\]`$\\&~]|\*\S|(^|\s)_|^([#*+-]|\d+[.)])/.test(summary);

/** Markdown. */
function documentationOf(entries: readonly Entry[]): string | undefined {
  const signatures = entries.map((entry) => (isPlain(entry) ? "" : `// ${entry.summary}\n`) + wrapped(entry));
  const summaries = new Set(entries.filter(isPlain).map(({ summary }) => summary));
  return entries.length === 0 ? undefined : ["```cpp", ...new Set(signatures), "```", "", ...summaries].join("\n");
}

export function completeInShader(code: string, cursor: number): Completions {
  const { start, entries } = completeShader(shaderIn(code), cursor);
  return {
    start,
    end: cursor,
    matches: entries.map(({ name, kind, signature }) => ({ text: name, type: kind, signature })),
  };
}

export function inspectInShader(code: string, cursor: number): string | undefined {
  return documentationOf(describeShader(shaderIn(code), cursor));
}

/** `sources` are those of the cells that have compiled, the latest first. */
export function inspectShaderName(
  name: string,
  sources: readonly string[],
): { documentation?: string; isOwn: boolean } {
  const { entries, isOwn } = describeShaderName(name, sources);
  return { documentation: documentationOf(entries), isOwn };
}
