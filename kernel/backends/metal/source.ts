// Apple's compiler takes one string, and has no folders to search. So the user's own includes are pasted in, and
// nothing else is changed. Several sources go as the one program that was linked from them.
import { groupBy } from "../../base/group-by.js";
import { type Diagnostic, ShaderError, locate } from "../../msl/shader-error.js";
import type { Shader } from "../../msl/shader.js";
import type { Position, SourceFile } from "../../msl/token.js";
import { linkedText } from "./linked-text.js";

const lineBreak = /\r\n?|\n/g;
const mostDiagnostics = 20;

export class WholeSource {
  readonly text: string;
  /** `#line` calls each by its place here, since a real name may hold anything. */
  private readonly files: SourceFile[] = [];

  constructor(shader: Shader) {
    this.text = shader.linked ? linkedText(shader.linked, (file) => this.markerOf(file)) : this.pasted(shader);
  }

  private markerOf(file: SourceFile): string {
    if (!this.files.includes(file)) this.files.push(file);
    return `"file${this.files.indexOf(file)}"`;
  }

  private pasted({ file, defines, inclusions }: Shader): string {
    const within = groupBy(inclusions, ({ from }) => from);
    const paste = (part: SourceFile): string => {
      const marker = this.markerOf(part);
      const lineAt = (offset: number): string =>
        `#line ${1 + (part.text.slice(0, offset).match(lineBreak)?.length ?? 0)} ${marker}\n`;
      let [text, done] = [lineAt(0), 0];
      for (const { start, end, file: included } of within.get(part) ?? []) {
        // The blank line ends a last line that is continued.
        text += `${part.text.slice(done, start)}\n${included ? paste(included) : ""}\n\n${lineAt(end)}`;
        done = end;
      }
      // A byte-order mark is allowed only at the very start.
      return (text + part.text.slice(done)).replace("\n\uFEFF", "\n   ");
    };
    const macros = Object.entries(defines).map(
      ([name, value]) =>
        `#define ${name} ${String(typeof value === "boolean" ? Number(value) : value).replace(lineBreak, " ")}\n`,
    );
    return macros.join("") + paste(file);
  }

  /** The compiler's own words, at the user's lines. */
  errorFrom(log: string): ShaderError {
    const diagnostics: Diagnostic[] = [];
    let isKept = false;
    for (const [, file, line, column, severity, words] of log.matchAll(
      /(\S+):(\d+):(\d+): (?:fatal )?(error|warning|note): (.*)/g,
    )) {
      const position = this.position(file, Number(line), Number(column));
      if (severity !== "note") isKept = severity === "error";
      // The standard library's notes list every overload.
      if (isKept && (position || severity === "error"))
        diagnostics.push({ message: `${severity}: ${words}`, location: position && locate(position) });
    }
    return new ShaderError(diagnostics.length > 0 ? diagnostics.slice(0, mostDiagnostics) : [{ message: log }]);
  }

  /** The compiler's columns count bytes. */
  private position(name: string, line: number, column: number): Position | undefined {
    const file = this.files[Number(/file(\d+)$/.exec(name)?.[1])];
    if (!file) return undefined;
    const before = [...file.text.matchAll(lineBreak)][line - 2];
    const start = before ? before.index + before[0].length : line > 1 ? file.text.length : 0;
    const lead = Buffer.from(file.text.slice(start, start + column)).subarray(0, column - 1);
    return { file, offset: start + lead.toString().length };
  }
}
