import { BARE, escape, FAINT, headingCell, tag } from "./html.js";

const CELL = "border:none;padding:2px 12px 2px 0;vertical-align:middle;max-width:none";
const RULE = "border-bottom:1px solid rgba(128,128,128,0.4)";

export const TABLE = "font-size:12px;border:none;border-collapse:collapse;table-layout:auto;margin:0;width:auto";

/** The headings are text, and the cells HTML. `align` has an "l" or an "r" for each column, and is "l" past its end. */
export function table(headings: readonly string[], rows: readonly (readonly string[])[], align: string = ""): string {
  const style = (column: number): string =>
    `${CELL};text-align:${align[column] === "r" ? "right;white-space:nowrap" : "left"}`;
  const head = headings.map((text, column) =>
    headingCell(`${style(column)};${RULE};white-space:nowrap;${FAINT}`, escape(text)),
  );
  const body = rows.map((row) => row.map((content, column) => tag("td", style(column), content)));
  return tag(
    "table",
    TABLE,
    [head, ...body].filter((cells) => cells.length > 0).map((cells) => tag("tr", BARE, cells)),
  );
}

/** The same in plain text. */
export function textTable(rows: readonly (readonly string[])[], align: string = ""): string {
  const widths = (rows[0] ?? []).map((_, column) => rows.reduce((most, row) => Math.max(most, row[column].length), 0));
  const pad = (text: string, column: number): string =>
    align[column] === "r" ? text.padStart(widths[column]) : text.padEnd(widths[column]);
  return rows.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}
