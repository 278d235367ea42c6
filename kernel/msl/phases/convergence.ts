// A GPU must otherwise ask, at each SIMD function, which lanes have come, and bring them together after each branch.
import type { KernelSignature, Shader } from "../shader.js";
import { simdFunctions } from "../standard-library.js";
import { allStatements } from "../syntax/statements.js";
import { chooseLifting } from "./lifting.js";
import { Locals } from "./locals.js";
import { usesMatrices } from "./matrices.js";
import { hasImplicitCalls, findSyncPoints } from "./sync-points.js";
import { Unsplittable, contains } from "./uniformity.js";

const differsByLane = /^(thread_(position|index)_in_\w+|quadgroup_index_in_threadgroup)$/;

/** Whether every SIMD function in the kernel is sure to be reached by all the lanes of a group, or by none. */
export function lanesStayTogether(shader: Shader, kernel: KernelSignature): boolean {
  const { program } = shader;
  const { code } = program;
  const found = usesMatrices(kernel) ? undefined : findSyncPoints(shader, kernel);
  const calls = found?.syncPoints.filter((at) => simdFunctions.has(code.text(at))) ?? [];
  if (!found || hasImplicitCalls(program, kernel) || calls.length === 0) return false;
  try {
    const { body, impure } = found;
    const locals = new Locals(program, kernel);
    const uniformity = chooseLifting(code, locals, body, {
      syncPoints: calls,
      impure,
      wishes: [],
      differs: differsByLane,
    });
    const statements = allStatements(body);
    const mayBeSkipped = (call: number): boolean => {
      const { start } = statements.findLast((statement) => contains(statement, call))!;
      return code.where({ start, end: call }, (text) => /^(\?|&&|\|\|)$/.test(text)).length > 0;
    };
    const parts = [...uniformity.lifted].some((statement) => uniformity.diverges(statement));
    return !parts && !uniformity.parksThreads(body) && !calls.some(mayBeSkipped);
  } catch (error) {
    if (error instanceof Unsplittable) return false;
    throw error;
  }
}
