// Imports nothing, so that the kernel can connect it without loading the library.

let list = (): string[] => [];

export function connectCellVariables(keys: typeof list): void {
  list = keys;
}

/** The properties of the global object that hold those of a notebook's variables which some function mentions. */
export function cellVariables(): string[] {
  return list();
}
