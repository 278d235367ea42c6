// `v.xy` becomes a call, since C++ vectors have no such members. Without types we cannot tell a vector from a user's
// struct with a field named `xy`, so that struct is given the same method.
import type { Code } from "../syntax/code.js";
import { isStoredTo } from "../syntax/expressions.js";
import type { Edits } from "./edits.js";

const swizzle = /^([xyzw]{2,4}|[rgba]{2,4})$/;
const colour = /^[rgba]$/;

function tag(name: string): string {
  const letters = /^[xyzw]/.test(name) ? "xyzw" : "rgba";
  return `_mb::Swizzle<${letters === "rgba"}, ${Array.from(name, (letter) => letters.indexOf(letter)).join(", ")}>`;
}

/** The fields of every struct, local ones included, with the brace that closes it. */
function recordFields(code: Code): { close: number; fields: string[] }[] {
  return code
    .where(code.all, (text) => /^(struct|class|union)$/.test(text))
    .flatMap((keyword) => {
      let open = keyword;
      while (open < code.tokens.length && !/^[{;=)>]$/.test(code.text(open))) open = code.after(open);
      if (code.text(open) !== "{") return [];
      const isField = (at: number): boolean =>
        code.isIdentifier(at) &&
        /^[;,[=:{]$/.test(code.text(at + 1)) &&
        (code.isIdentifier(at - 1) || /^[*&,>}]$/.test(code.text(at - 1)));
      const fields = code.outermost(code.inside(open)).filter(isField);
      return [{ close: code.partner(open), fields: fields.map((at) => code.text(at)) }];
    });
}

/** Says whether vectors need real `r`, `g`, `b` and `a` fields, because the user's structs have some too. */
export function rewriteSwizzles(edits: Edits): { colourFields: boolean } {
  const { code } = edits;
  const records = recordFields(code);
  const isAccess = (at: number): boolean =>
    code.isMemberName(at) &&
    code.text(at + 1) !== "(" &&
    code.text(at - 2) !== "this" &&
    !/^[{,]$/.test(code.text(at - 2));

  for (const at of code.where(code.all, (text, index) => swizzle.test(text) && isAccess(index))) {
    edits.replace(at, `${isStoredTo(code, at) ? "_mb_place" : "_mb_read"}(${tag(code.text(at))}())`);
  }
  for (const { close, fields } of records) {
    const methods = [...new Set(fields.filter((field) => swizzle.test(field)))].flatMap((field) =>
      ["_mb_place", "_mb_read"].flatMap((method) =>
        ["", "const"].map((qualifier) => `auto& ${method}(${tag(field)}) ${qualifier} { return ${field}; }`),
      ),
    );
    if (methods.length > 0) edits.replace(close, `public: ${methods.join(" ")} }`);
  }

  const colourAccesses = code.where(code.all, (text, at) => colour.test(text) && isAccess(at));
  const colourFields =
    colourAccesses.length > 0 && records.some(({ fields }) => fields.some((field) => colour.test(field)));
  if (!colourFields) for (const at of colourAccesses) edits.replace(at, "xyzw"["rgba".indexOf(code.text(at))]);
  return { colourFields };
}
