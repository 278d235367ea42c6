// Says why a command buffer failed. Metal's error codes cover some causes, and only its text tells the others apart.
import { ShaderError } from "../../msl/shader-error.js";
import type { Failure } from "./addon.js";

interface Cause {
  readonly text?: RegExp;
  /** An MTLCommandBufferError. */
  readonly code?: number;
  readonly advice: string;
  /** Replaces the advice when the work was a user's kernel. */
  readonly forKernels?: string;
}

const SMALLER_OPERATIONS = "Use smaller tensors or batches.";
const SMALLER_DISPATCHES = "Split the work into smaller dispatches, and look for a loop that never ends.";

function byWatchdog(reason: string, more: string = ""): Pick<Cause, "advice" | "forKernels"> {
  const say = (remedy: string): string => `The GPU watchdog of macOS ended it, because ${reason}. ${remedy}${more}`;
  return { advice: say(SMALLER_OPERATIONS), forKernels: say(SMALLER_DISPATCHES) };
}

const CAUSES: readonly Cause[] = [
  {
    // Some versions of macOS give only its number.
    text: /Impacting ?Interactivity|\(0000000e:/,
    ...byWatchdog(
      "it kept the display waiting",
      " Or let the display sleep while it runs, or start Metalbook with AGX_RELAX_CDM_CTXSTORE_TIMEOUT=1, which may make the display lag.",
    ),
  },
  { text: /GPU Timeout/, code: 2, ...byWatchdog("it ran for too long") },
  {
    text: /GPU Hang/,
    ...byWatchdog("the GPU made no progress"),
    forKernels:
      "The GPU watchdog of macOS ended it, because the GPU made no progress. Look for a loop that never ends, or a wait for another threadgroup. kernel.check(args, grid) finds a barrier that only some threads reach.",
  },
  {
    text: /Address Fault/,
    code: 3,
    advice: "It used memory that is not its own. Please report this, with the output of `metalbook doctor`.",
    forKernels: "kernel.check(args, grid) finds an access out of bounds, with its argument, thread and line.",
  },
  {
    text: /SubmissionsIgnored/,
    code: 4,
    advice: "macOS ignored it because of earlier faults. If that goes on, restart the kernel.",
  },
  {
    text: /InnocentVictim/,
    advice: "macOS reset the GPU because of other work, perhaps another program's. Run it again.",
  },
  { code: 7, advice: "macOS does not let this process use the GPU." },
  {
    text: /Insufficient Memory/,
    code: 8,
    advice: "The GPU ran out of memory. Dispose of tensors and buffers, use smaller ones, or close other programs.",
  },
  { code: 12, advice: "A thread overflowed its stack. Look for recursion, or large local arrays." },
];

/** `kernels` names the user's kernels in the command buffer, and is empty if the work was our own. */
export function explain({ error, errorCode }: Failure, kernels: readonly string[]): Error {
  const cause =
    CAUSES.find(({ text }) => text?.test(error)) ?? CAUSES.find(({ code }) => code !== undefined && code === errorCode);
  if (kernels.length === 0) {
    const headline = `Metal could not run a tensor operation or a copy, whose results are lost: ${error}`;
    return new Error(cause ? `${headline}\n${cause.advice}` : headline);
  }
  const names = [...new Set(kernels)].map((name) => `"${name}"`).join(" or ");
  const advice = cause ? [{ message: cause.forKernels ?? cause.advice }] : [];
  return new ShaderError([{ message: `error: Metal stopped ${names}: ${error}` }, ...advice]);
}
