// When an array outgrows the largest store that V8 can make, Node 22 throws a RangeError. So does Node 20, except in
// optimized code, where it ends the process. Optimized code never grows an array that is some object's prototype.
import type { Runtime } from "node:inspector";
import { promisify } from "node:util";
import { connectToMainThread } from "./interrupter.js";

/** The alarm fires for a backing store of 59 million elements. It has just grown by half, so the array is this long. */
const HUGE_LENGTH = 39_000_000;

/** Call on the socket thread. It costs the main thread a collection and a walk over its heap. */
export async function protectHugeArrays(): Promise<void> {
  const session = connectToMainThread();
  const post = promisify(session.post.bind(session)) as <Answer>(method: string, given: object) => Promise<Answer>;
  try {
    const { result } = await post<Runtime.EvaluateReturnType>("Runtime.evaluate", { expression: "Array.prototype" });
    const { objects } = await post<Runtime.QueryObjectsReturnType>("Runtime.queryObjects", {
      prototypeObjectId: result.objectId,
    });
    await post("Runtime.callFunctionOn", {
      objectId: objects.objectId,
      functionDeclaration: `function () {
        for (const array of this) if (Array.isArray(array) && array.length >= ${HUGE_LENGTH}) Object.create(array);
      }`,
      silent: true,
    });
  } finally {
    session.disconnect();
  }
}
