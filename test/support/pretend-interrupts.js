import { connectInterrupts } from "#kernel/base/interrupts.js";

/** Stands in for a kernel during the enclosing `describe`. The function returned interrupts one cell and starts the next. */
export function useInterrupts() {
  let cell;
  beforeEach(() => (cell = new AbortController()));
  afterEach(() => (cell = undefined));
  before(() => connectInterrupts({ shield: (work) => work(), signal: () => cell?.signal }));
  return () => {
    cell.abort();
    cell = new AbortController();
  };
}
