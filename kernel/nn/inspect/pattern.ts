import type { PatternWatcher } from "../../ops/attention/attention.js";
import { inspector } from "../../tensor/compile/inspection.js";
import { Tensor } from "../../tensor/tensor.js";
import { currentCall } from "../layers/calls.js";

/** For attention in the layer that is running, if its weights are wanted. Merely keeping them changes no result. */
export function patternWatcher(): PatternWatcher | undefined {
  const [inspecting, call] = [inspector.current, currentCall()];
  const interest = call && inspecting?.interestIn(call.layer, "pattern");
  if (!interest) return undefined;
  return (pattern) => {
    const edited = inspecting!.visit(call, "pattern", Tensor.of(pattern)) as Tensor;
    return interest === "edit" ? Tensor.valueFor("attention", edited) : undefined;
  };
}
