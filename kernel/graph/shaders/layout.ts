/**
 * Indents generated MSL by its braces, and drops the blank lines inside functions, so that people can read it. A line
 * that starts with "@" is one of a kernel's parameters.
 */
export function layOutSource(source: string): string {
  let depth = 0;
  const lines = source.split("\n").flatMap((untrimmed) => {
    const line = untrimmed.trim();
    if (line === "") return depth > 0 ? [] : "";
    const indent = "  ".repeat(line.startsWith("}") ? depth - 1 : depth);
    depth += line.split("{").length - line.split("}").length;
    return (line.startsWith("@") ? `    ${line.slice(1)}` : indent + line).replace(/(?<=\S) {2,}/g, " ");
  });
  return `${lines.join("\n").replace(/\n{3,}/g, "\n\n")}\n`;
}
