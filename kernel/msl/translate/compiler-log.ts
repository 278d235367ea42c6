// Turns what GCC, Clang or NVRTC says about generated code into errors about the user's source.
import { type Diagnostic, ShaderError, locate } from "../shader-error.js";
import type { Token } from "../token.js";
import { definedLater, forgottenNamespace, withAdvice } from "./advice.js";
import type { Line } from "./edits.js";

/** What compilers are to call the generated file. */
export const generatedFileName = "<stdin>";

const maxDiagnostics = 10;
const errorLine = /^(.*?)(?::(\d+):(?:\d+:)?|\((\d+)\):)? (?:fatal |catastrophic )?error(?: #[\w-]+)?: (.*)$/;
const mentionOfGenerated = /^<stdin>:(\d+):|at line (\d+) of <stdin>|at line (\d+)$/;

function inMetalTerms(message: string, token: Token | undefined): string {
  if (token && /_mb_(read|place)\b/.test(message)) return `this value has no member or swizzle named '${token.text}'`;
  if (/frame size/.test(message)) return "a thread's own variables take more than 128 KB";
  const cleaned = message
    // GCC quotes the expression at fault, as we rewrote it.
    .replace(/ in '.*'(?= \(operand types)|(?<=read-only location) '.*'|(?<=could not convert) '.*'(?= from ')/, "")
    .replace(/'[^']*::Pixel' \{aka ('[^']*')\}/g, "$1")
    .replace(/ \{aka '[^']*'\}| \(aka '[^']*'\)| \[(-[\w=,-]+|with [^\]]*)\]|; did you mean '(_[^']*|msl)'\?/g, "")
    .replace(/(\{anonymous\}|<unnamed>|\(anonymous namespace\))::|_mb_name_|_mb_in_\w+/g, "")
    // A source may have a namespace such as `c10::metal` of its own.
    .replace(/\bmsl::(metal::)?|\b_mb::|(?<!\w::)\bmetal::/g, "")
    .replace(/,? ?\bGuard\b/g, "")
    .replace(
      /\bunsigned (char|short|int|long)\b|\b(short|long) unsigned int\b/g,
      (_, first, second) => `u${first ?? second}`,
    )
    .replace(/<Strict>/g, "")
    .replace(/\bSaturating<(\w+)>/g, "$1")
    .replace(/\bBallot<\w+, ?32U?>/g, "simd_vote")
    .replace(/\bFence\b/g, "mem_flags")
    .replace(/\b(Half|Bfloat)\b/g, (name) => name.toLowerCase())
    .replace(
      /\bvec<(\w+), ?(\d)(?:, ?(true|false))?>/g,
      (_, element, length, packed) => `${packed === "true" ? "packed_" : ""}${element}${length}`,
    )
    .replace(/(?<=[234])::vec(?=\()|(?<=')using \w+ = struct /g, "")
    .replace(/\bmatrix<(\w+), ?(\d), ?(\d)>/g, "$1$2x$3")
    .replace(/^static.assert(?:ion)? failed(?: due to requirement '.*')?(?::| with)? "?(.*?)"?$/, "$1");
  if (!/_mb|_MB|\bShift(ed)?\b|\b(load|store)_index\b|\barm\b|Swizzle|'(toward|saturating|operand_for)\b/.test(cleaned))
    return withAdvice(cleaned);
  return token ? `'${token.text}' cannot be used here with these types` : "these types cannot be used together";
}

export function shaderErrorFromLog(log: string, lines: readonly Line[]): ShaderError {
  const rows = log.split("\n");
  const errors = rows.flatMap((row, at) => (errorLine.test(row) ? [at] : []));
  // Lines with no token stand after the user's code, where only an unfinished declaration can lead.
  const tokenAt = (line: string | undefined): Token | undefined =>
    line === undefined ? undefined : lines.slice(0, Number(line)).findLast(({ token }) => token)?.token;
  const mentioned = (from: number, to: number, test: RegExp): Token | undefined => {
    const match = rows
      .slice(from, to)
      .filter((row) => test.test(row))
      .map((row) => mentionOfGenerated.exec(row))
      .find(Boolean);
    return tokenAt(match?.slice(1).find(Boolean));
  };

  // The other errors only follow from this one.
  for (const at of errors.slice(0, maxDiagnostics)) {
    const [, file, gccLine, nvrtcLine, message] = errorLine.exec(rows[at])!;
    const line = Number(gccLine ?? nvrtcLine) - 1;
    const isUnknown = /not declared|undeclared|is undefined/.test(message);
    const cause =
      file === generatedFileName && (forgottenNamespace(lines, line) ?? (isUnknown && definedLater(lines, line)));
    if (cause) return new ShaderError([{ message: `error: ${cause}`, location: locate(lines[line].token!) }]);
  }

  const diagnostics = new Map<Token | undefined, Diagnostic>();
  errors.slice(0, maxDiagnostics * 10).forEach((at, i) => {
    const [, file, gccLine, nvrtcLine, summary] = errorLine.exec(rows[at])!;
    // NVRTC gives the types on a row of their own.
    const types = /^\s+((?:operand|argument) types are): (.*)/.exec(rows[at + 1] ?? "");
    const message = types ? `${summary} (${types[1]} ${types[2]})` : summary;
    // For an error inside our headers, GCC names the user's line before it, and the others after it.
    const token =
      file === generatedFileName
        ? tokenAt(gccLine ?? nvrtcLine)
        : (mentioned((errors[i - 1] ?? -1) + 1, at, /required (from|by)|in 'constexpr' expansion/) ??
          mentioned(at + 1, errors[i + 1] ?? rows.length, /instantiation of|in expansion of/));
    // A conversion repeats the type or the target of its statement, and any mistake in those.
    const isEcho =
      /_mb::(toward|operand_for)</.test(lines[Number(gccLine ?? nvrtcLine) - 1]?.text ?? "") &&
      token &&
      [...diagnostics.values()].at(-1)?.location?.line === locate(token).line;
    if (isEcho || diagnostics.has(token) || (!token && diagnostics.size > 0)) return;
    // Our own assertion says more than the failure of the call round it.
    for (const [earlier, { location }] of token && /^static.assert/.test(message) ? diagnostics : []) {
      if (location?.line === locate(token!).line && /no matching|no instance/.test(diagnostics.get(earlier)!.message))
        diagnostics.delete(earlier);
    }
    diagnostics.set(token, {
      message: `error: ${inMetalTerms(message, token)}`,
      location: token && locate(token),
    });
  });
  const shared = /too much shared data \((0x\w+)/.exec(log)?.[1];
  if (shared)
    return new ShaderError([
      { message: `The kernel's ${Number(shared)} bytes of threadgroup memory are past the limit of 32768.` },
    ]);
  if (diagnostics.size === 0)
    return new ShaderError([{ message: `The compiler failed: ${log.trim().slice(0, 1000)}` }]);
  return new ShaderError([...diagnostics.values()].slice(0, maxDiagnostics));
}
