// Where the findings of a kernel's first dispatch go. It imports nothing, so the kernel can listen without loading the
// library.

/** Takes a `FirstCheck`, perhaps after its cell has ended. */
export type CheckOutlet = (found: object) => void;

let provided: (() => CheckOutlet | undefined) | undefined;

export function provideCheckOutlets(outlets: typeof provided): void {
  provided = outlets;
}

/** That of the cell that is running. Where there is none, nothing is checked unasked. */
export function checkOutlet(): CheckOutlet | undefined {
  return provided?.();
}
