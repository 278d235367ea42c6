import { type Bundle, formatValue } from "./bundle.js";
import { bold, code, FONT, sideBySide, tag } from "./html.js";
import { asHtml } from "./portable.js";

/** A long line of statistics wraps before a column moves to the next row. */
const RICH_COLUMN = "flex:1 1 320px";

function htmlOf(bundle: Bundle): string {
  if (typeof bundle["text/html"] === "string") return bundle["text/html"];
  const type = Object.keys(bundle).find((name) => name.startsWith("image/"));
  if (!type) return code(String(bundle["text/plain"] ?? formatValue(bundle)));
  const data = type === "image/svg+xml" ? Buffer.from(String(bundle[type])).toString("base64") : bundle[type];
  return tag("img", "margin:0", "", { src: `data:${type};base64,${data}`, alt: String(bundle["text/plain"]) });
}

/** Outputs side by side, each under its title if it has one. */
export function drawRow(parts: readonly (readonly [title: string, bundle: Bundle])[]): Bundle {
  const columns = parts.map(([title, given]) => {
    const bundle = asHtml(given);
    return tag("div", "text/html" in bundle ? RICH_COLUMN : "", [
      title && tag("div", FONT, bold(title)),
      htmlOf(bundle),
    ]);
  });
  return {
    "text/html": sideBySide(columns),
    "text/plain": parts.map(([title, bundle]) => `${title && `${title}:\n`}${bundle["text/plain"]}`).join("\n\n"),
  };
}
