import type { PipelineSource } from "../../device/backend.js";
import { type Diagnostic, locate } from "../../msl/shader-error.js";
import type { Token } from "../../msl/token.js";
import type { EncodedDispatch } from "./dispatch-encoding.js";
import { type Fault, FaultKind } from "./ring.js";

function strayAccess({ layout }: PipelineSource, dispatch: EncodedDispatch, { kind, slot, index }: Fault): string {
  const parameter = layout.placements.find((placement) => placement.slot === slot && slot >= 0)?.parameter;
  if (!parameter) return "used a negative index into a buffer";
  const length = dispatch.bufferLength(slot);
  const size = parameter.kind === "buffer" && parameter.isPointer ? parameter.data?.size : undefined;
  const element = kind === FaultKind.Index ? index : size && (index - BigInt(index < 0n ? size - 1 : 0)) / BigInt(size);
  const place = element === undefined ? `byte ${index}` : `index ${element}`;
  const extent = size ? `${Math.floor(length / size)} elements` : `${length} bytes`;
  const wrapped =
    typeof element === "bigint" && element >= 2n ** 32n - 1024n && element < 2n ** 32n
      ? " (an unsigned index went below zero)"
      : "";
  return `accessed ${place} of "${parameter.name}", which is out of bounds: it has ${extent}${wrapped}`;
}

/** It follows the name of a thread. */
export function causeOfFault(source: PipelineSource, dispatch: EncodedDispatch, fault: Fault): string {
  switch (fault.kind) {
    case FaultKind.Index:
    case FaultKind.Offset:
      return strayAccess(source, dispatch, fault);
    case FaultKind.Threadgroup:
      return fault.message
        ? `accessed index ${fault.index} of "${fault.message}", which is out of bounds of that threadgroup variable`
        : "accessed threadgroup memory out of bounds: an index is wrong, or an argument's { bytes } are too few";
    case FaultKind.LocalArray:
      return "wrote out of bounds of one of its own arrays";
    case FaultKind.Stack:
      return "ran out of stack";
    case FaultKind.Instruction:
      return "trapped, as at the end of a function that returns no value";
    case FaultKind.Address:
      return "accessed memory out of bounds, far from any of its arguments";
    default:
      return `faulted: ${fault.message}`;
  }
}

/** `token` is where in the source it happened, if that is known. */
export function explainFault(
  source: PipelineSource,
  dispatch: EncodedDispatch,
  fault: Fault,
  token: Token | undefined,
): Diagnostic {
  const { kernel } = source;
  const position = kernel.parameters.find(
    (parameter) => parameter.kind === "built-in" && parameter.attribute === "thread_position_in_grid",
  );
  const isLinear =
    (position?.kind !== "built-in" || position.dimensions === 1) && fault.thread?.[1] === 0 && fault.thread[2] === 0;
  const thread = fault.thread && (isLinear ? `thread ${fault.thread[0]}` : `thread (${fault.thread.join(", ")})`);
  const location = token && locate(token);
  const where = location ? `, on line ${location.line}` : "";
  return {
    message: `kernel "${kernel.name}"${where}: ${thread ?? "a thread"} ${causeOfFault(source, dispatch, fault)}.`,
    location,
  };
}
