// Reports a thread that comes to the end of a function which should have given a value.
import type { Callable } from "../conversions/names.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import type { Context } from "./context.js";

const notOfTheType = /^(static|inline|constexpr|explicit|friend|extern)$/;

export function checkReturn({ program: { code }, base, edits }: Context, { result }: Callable, body: Statement): void {
  const isReturn = (statement?: Statement): boolean =>
    statement?.kind === "simple" && code.text(statement.start) === "return";
  if (isReturn(body.children.at(-1))) return;
  const close = body.end - 1;
  const before = (text: string): void => edits.wrap({ start: close, end: close + 1 }, text, "");
  if (result && !/^(auto|decltype\(auto\))$/.test(code.words(result.type).join(""))) {
    const { type, specifiers, declarator } = result;
    if (code.text(type.start) === "void" && declarator.pointers === 0) return;
    const words = code.words({ start: specifiers.start, end: type.start }).filter((word) => !notOfTheType.test(word));
    const isConst = words.includes("const") || words.includes("constant");
    const name = `${isConst ? "const " : ""}${words.includes("typename") ? "typename " : ""}${base.text(type)}`;
    before(
      `return _mb::no_return<${name}${"*".repeat(declarator.pointers)}${declarator.reference ? "&" : ""}>(${close});`,
    );
    return;
  }
  // The compiler deduces the type. What a call gives may be void, and so may a branch of `if constexpr`.
  const givesValue = (statement: Statement): boolean =>
    isReturn(statement) && statement.end - statement.start > 2 && code.text(statement.end - 2) !== ")";
  if (allStatements(body).some(givesValue) && !code.words(body).includes("constexpr"))
    before(`_mb::no_return_at_all(${close});`);
}
