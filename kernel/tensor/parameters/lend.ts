// Puts stand-in tensors into layers for the length of a call.

import { uninterrupted } from "../../base/interrupts.js";
import type { Tensor } from "../tensor.js";
import { atNextTurn } from "../../base/next-turn.js";
import { write, type Field } from "./owners.js";
import type { Write } from "./slot.js";

interface Loan {
  readonly writes: readonly Write[];
  /** What the written slots held. */
  readonly lent: readonly Write[];
  /** What the other fields held, such as running statistics. */
  readonly others: readonly Write[];
}

/** The innermost is last. */
const open: Loan[] = [];

function restore(held: readonly Write[]): void {
  write(held.filter(([slot, tensor]) => slot.content !== tensor));
}

/** An interrupt skips `finally` blocks, so loans that are still open at the next turn of the event loop end then. */
function endAbandoned(): void {
  uninterrupted(() => {
    for (const { writes, lent, others } of open.splice(0).reverse()) {
      const untouched = lent.filter(([slot], index) => slot.content === writes[index][1]);
      restore(untouched.length === lent.length ? [...lent, ...others] : untouched);
    }
  });
}

/** Runs `work` with the writes made, then undoes them. If it fails, the other `fields` are put back too. */
export function lend<Result>(writes: readonly Write[], fields: readonly Field[], work: () => Result): Result {
  if (writes.length === 0) return work();
  const loan: Loan = {
    writes,
    lent: writes.map(([slot]) => [slot, slot.content as Tensor]),
    others: fields.filter((field) => !field.isParameter).map((field) => [field, field.tensor]),
  };
  let hasSucceeded = false;
  try {
    uninterrupted(() => {
      atNextTurn(endAbandoned);
      open.push(loan);
      write(writes);
    });
    const result = work();
    hasSucceeded = true;
    return result;
  } finally {
    uninterrupted(() => {
      restore(hasSucceeded ? loan.lent : [...loan.lent, ...loan.others]);
      open.splice(open.lastIndexOf(loan), 1);
    });
  }
}
