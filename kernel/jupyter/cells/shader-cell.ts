/** Matches the start of a cell that holds a shader. */
export const SHADER_CELL: RegExp = /^\s*(?:%%time\s+)?%%metal(?=\s|$)/;
