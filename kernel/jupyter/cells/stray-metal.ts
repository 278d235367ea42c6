const METAL_LINE =
  /^\s*(#\s*include\s*<metal_|using namespace metal\b|(\[\[kernel\]\]|kernel|__global__)\s+void\s|(inline |static )*(void|half|float|u?int)[234]? \w+\s*\([\w\s]*(device|constant|thread|half|float|int))/m;

/** What to say of a cell that does not parse, if it holds Metal code outside any string. */
export function strayMetalAdvice(code: string): string | undefined {
  const match = METAL_LINE.exec(code);
  if (!match || code.slice(0, match.index).includes("`")) return undefined;
  return "This cell looks like Metal, but is read as TypeScript. Make %%metal its first line.";
}
