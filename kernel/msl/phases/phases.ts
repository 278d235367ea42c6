// The CPU's fast path: a kernel's body, rewritten to run a whole threadgroup in loops that vectorize.
import type { KernelSignature, Shader } from "../shader.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import type { Edits, Line } from "../translate/edits.js";
import { Indices } from "./indices.js";
import { accumulatingLoops, chooseLifting } from "./lifting.js";
import { Locals } from "./locals.js";
import { Matrices, usesMatrices } from "./matrices.js";
import { Plan } from "./plan.js";
import { recomputedLocals } from "./recomputing.js";
import { findSyncPoints } from "./sync-points.js";
import { Unsplittable, differsByThread, loopParts } from "./uniformity.js";
import { Writer, keptLocals } from "./writer.js";

// Past this many steps in all, a loop with constant bounds is lifted and not unrolled.
const mostUnrolled = 32;
// Each takes several milliseconds to compile, where the fibers need only a call.
const mostPhases = 256;

/** The steps of `for (T i = a; i < b; i++)` with constant bounds, times those of the loops inside. */
function constantSteps({ program: { code }, resolver }: Shader, { context }: KernelSignature, loop: Statement): number {
  const { setup, condition, steps } = loopParts(code, loop);
  if (setup.length !== 1 || steps.length !== 1 || !code.words(steps[0]).includes("++")) return Infinity;
  const first = resolver.integer({ span: { start: code.find(setup[0], "=") + 1, end: setup[0].end }, context });
  const limit = resolver.integer({ span: { start: condition.start + 2, end: condition.end }, context });
  const comparison = ["<", "<="].indexOf(code.text(condition.start + 1));
  return first === undefined || limit === undefined || comparison < 0 ? Infinity : limit - first + comparison;
}

function split(shader: Shader, kernel: KernelSignature, edits: Edits, vectorizes: boolean): Line[] | undefined {
  const { program } = shader;
  const { code } = program;
  const found = findSyncPoints(shader, kernel);
  if (!found) return undefined;
  const { body, impure } = found;
  const locals = new Locals(program, kernel);
  const matrices = new Matrices(code, locals, body);
  const syncPoints = [...found.syncPoints, ...matrices.uses];
  const totalSteps = (loop: Statement): number =>
    allStatements(loop).reduce(
      (total, each) => total * (each.kind === "for" ? constantSteps(shader, kernel, each) : 1),
      1,
    );
  const loops = vectorizes ? accumulatingLoops(code, locals, body) : [];
  const wishes = loops.filter((loop) => totalSteps(loop) > mostUnrolled);
  const uniformity = chooseLifting(code, locals, body, {
    syncPoints,
    impure,
    wishes,
    differs: differsByThread,
    varying: matrices.locals,
  });
  const unrolled = loops.filter((loop) => !wishes.includes(loop) && !uniformity.lifted.has(loop));
  for (const loop of unrolled) edits.replace(loop.start, `_Pragma("GCC unroll ${mostUnrolled}") for`);

  const recomputed = recomputedLocals(code, locals, uniformity);
  for (const local of matrices.locals) recomputed.delete(local);
  const plan = new Plan(code, locals, uniformity, recomputed, matrices, (name) => program.named(name).length > 0, body);
  if (!usesMatrices(kernel) && plan.sureToCompile > mostPhases) return undefined;
  const analysis = { locals, uniformity, recomputed, matrices, plan };
  const kept = keptLocals(analysis);
  const indices = vectorizes ? new Indices(code, locals, uniformity, (local) => kept.has(local)) : undefined;
  const splitsIndices = indices?.split(edits, body) ?? false;
  const gains = syncPoints.length > 0 || uniformity.lifted.size > 1 || unrolled.length > 0 || splitsIndices;
  return gains || shader.isInlined ? new Writer(edits, analysis, kept, indices).body() : undefined;
}

/**
 * Undefined if the kernel would gain nothing, or cannot be split. `vectorizes` allows rewrites that need wide rows of
 * threads, and buffers of under 2^31 bytes. The result may still fail to compile, and the plain kernel is then used.
 */
export function splitIntoPhases(
  shader: Shader,
  kernel: KernelSignature,
  edits: Edits,
  vectorizes: boolean,
): Line[] | undefined {
  try {
    return split(shader, kernel, edits, vectorizes);
  } catch (error) {
    if (error instanceof Unsplittable) return undefined;
    throw error;
  }
}
