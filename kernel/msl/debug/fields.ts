// C++ cannot list a struct's fields, so each struct is given a method that does.
import type { Code, Span } from "../syntax/code.js";
import { hasSpecifier, parseVariables } from "../syntax/variables.js";
import type { Edits } from "../translate/edits.js";

const isRecordKeyword = (text: string): boolean => /^(struct|class|union)$/.test(text);

/** The `{` of the record that a keyword defines, or -1. */
export function recordBody(code: Code, keyword: number): number {
  if (!isRecordKeyword(code.text(keyword)) || code.text(keyword - 1) === "enum") return -1;
  let at = code.skipAttributes(keyword + 1);
  while (code.isIdentifier(at) && !code.isIdentifier(at + 1))
    at = code.opensTemplate(at + 1) ? code.after(at + 1) : at + 1 + Number(code.text(at + 1) === "::");
  if (code.text(at) === ":") at = code.find({ start: at, end: code.all.end }, "{");
  return code.text(at) === "{" ? at : -1;
}

const isAnonymous = (code: Code, open: number): boolean =>
  isRecordKeyword(code.text(open - 1)) && code.text(code.after(open)) === ";";

/** The declarations in a record, less their semicolons. */
function membersIn(code: Code, open: number): Span[] {
  const members: Span[] = [];
  let [start, isMethod] = [open + 1, false];
  for (const at of code.outermost(code.inside(open))) {
    const text = code.text(at);
    if (text === ";") members.push({ start, end: at });
    isMethod ||= text === "(" && !code.words({ start, end: at }).some((word) => word === "=" || word === "alignas");
    const endsLabel = text === ":" && /^(public|private|protected)$/.test(code.text(at - 1));
    if (
      text === ";" ||
      endsLabel ||
      (text === "{" && (isMethod || code.words({ start, end: at }).includes("operator")))
    )
      [start, isMethod] = [code.after(at), false];
  }
  return members;
}

/** The tokens that name a record's fields. Bit-fields and references have no address of their own. */
function fieldsOf(code: Code, open: number): number[] {
  return membersIn(code, open).flatMap((member) => {
    const inner = recordBody(code, member.start);
    if (inner >= 0 && isAnonymous(code, inner)) return fieldsOf(code, inner);
    if (inner >= 0)
      return code
        .split({ start: code.after(inner), end: member.end })
        .flatMap(({ start }) => (code.isIdentifier(start) ? start : []));
    const variables = parseVariables(code, member);
    if (!variables || ["static", "typedef", "friend", "enum"].some((word) => hasSpecifier(code, variables, word)))
      return [];
    return variables.declarators
      .filter(({ reference, initializer }) => !reference && !/^[(:]$/.test(code.text(initializer)))
      .map(({ name }) => name);
  });
}

function basesOf(edits: Edits, keyword: number, open: number): string[] {
  const { code } = edits;
  return code
    .split({ start: code.find({ start: keyword, end: open }, ":") + 1, end: open })
    .filter(({ end }) => code.text(end - 1) !== "...")
    .map(({ start, end }) =>
      edits.text({ start: start + Number(/^(public|private|protected)$/.test(code.text(start))), end }),
    );
}

/** A name as the generated code has it. */
export function spelt(edits: Edits, at: number): string {
  const text = edits.text({ start: at, end: at + 1 });
  return text.startsWith("_mb_name_") ? text.split(" ")[0] : edits.code.text(at);
}

export function listFields(edits: Edits): void {
  const { code } = edits;
  for (const keyword of code.where(code.all, isRecordKeyword)) {
    const open = recordBody(code, keyword);
    if (open < 0 || isAnonymous(code, open)) continue;
    const fields = fieldsOf(code, open).map((at) => `_mb_layout.field("${code.text(at)}", this->${spelt(edits, at)});`);
    if (fields.length === 0) continue;
    const bases = basesOf(edits, keyword, open).map((base) => `_mb_layout.base((const ${base}&)*this);`);
    const close = code.partner(open);
    const method = `public: void _mb_fields(const _mb::debug::Layout& _mb_layout) const { ${[...bases, ...fields].join(" ")} }`;
    edits.wrap({ start: close, end: close + 1 }, method, "");
  }
}

/** The names of all bit-fields, to which no reference binds. */
export function bitFieldNames(code: Code): Set<string> {
  const declares = (at: number): boolean => code.isIdentifier(at - 1) || code.text(at - 1) === ",";
  const isField = (_: string, at: number): boolean =>
    code.text(at + 1) === ":" && /^[;,]$/.test(code.text(at + 3)) && code.isIdentifier(at) && declares(at);
  return new Set(code.where(code.all, isField).map((at) => code.text(at)));
}
