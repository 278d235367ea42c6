// What a user is told when the JavaScript heap fills. native/stdio/heap.cc keeps the process alive until then.

class OutOfMemory extends Error {
  override name = "OutOfMemory";
}

export function fullHeapError(limitBytes: number, stopped: { cell: boolean; background: boolean }): Error {
  const background = "what earlier cells had left running";
  const what = stopped.cell
    ? `the cell was stopped${stopped.background ? `, with ${background}` : ""}`
    : `${background} was stopped`;
  return new OutOfMemory(
    `The JavaScript heap is full, at ${Math.round(limitBytes / 2 ** 20)} MB, so ${what}. Variables are kept: ` +
      "to free a large one, declare it again, as in `let rows`. Typed arrays and tensors live outside this heap, and " +
      "NODE_OPTIONS=--max-old-space-size=MB in Jupyter's environment enlarges it.",
  );
}
