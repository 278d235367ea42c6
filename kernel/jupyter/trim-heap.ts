// One small block can pin tens of megabytes of freed arrays in the C heap, for as long as the kernel lives.

/** Pages that are returned to the system fault when they are next used, so the heap is trimmed at most this often. */
const DELAY_MILLISECONDS = 1000;

let timer: NodeJS.Timeout | undefined;

export function trimHeapSoon(): void {
  timer ??= setTimeout(async () => {
    timer = undefined;
    (await import("../backends/host/addon.js")).addon().trimHeap();
  }, DELAY_MILLISECONDS).unref();
}
