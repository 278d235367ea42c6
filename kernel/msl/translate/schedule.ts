import type { KernelSignature } from "../shader.js";
import { simdFunctions } from "../standard-library.js";

/** How the CPU runs a kernel's threads; see native/metal_stdlib/runtime/cpu_entry.h. */
export type Schedule = "line" | "rows" | "groups" | "fibers" | "phases" | "merged_phases";

/** Whether its threads wait for each other. */
export function cooperates({ uses }: KernelSignature): boolean {
  return [...uses].some(
    (name) => simdFunctions.has(name) || /^(threadgroup_barrier|simdgroup_(matrix|\w+8x8))$/.test(name),
  );
}

const answers = new WeakMap<KernelSignature, boolean>();

/** A kernel that does not could not tell if its grid were divided in another way. */
export function knowsItsGroup(kernel: KernelSignature): boolean {
  if (!answers.has(kernel)) {
    const asks = kernel.parameters.some(
      (parameter) =>
        parameter.kind === "built-in" &&
        !/^(thread_position_in_grid|threads_per_grid|grid_size)$/.test(parameter.attribute),
    );
    answers.set(kernel, asks || kernel.uses.has("threadgroup") || cooperates(kernel));
  }
  return answers.get(kernel)!;
}

/** The schedule that needs no change to the kernel's code. */
export function plainSchedule(kernel: KernelSignature, isOurs: boolean): Schedule {
  if (knowsItsGroup(kernel)) return cooperates(kernel) ? "fibers" : "groups";
  // A user may give such a kernel a grid of more axes, and count on each thread running.
  const hasOneAxis = kernel.parameters.every((each) => each.kind !== "built-in" || each.dimensions === 1);
  return isOurs && hasOneAxis ? "line" : "rows";
}
