// Runs a graph's plan again with one input changed, and with none of the JavaScript that recorded it.

import { inheritChecks } from "./checks.js";
import { evaluate, request } from "./evaluate.js";
import { planned } from "./graph.js";
import { planFor } from "./planner.js";
import { tracer, type HostEvent, type Tracer } from "./tracing.js";
import { openGraph, Value } from "./value.js";

/** It holds the graph's other inputs, and sees what is written to their buffers. */
export interface Repeat extends Disposable {
  /** `input` is stored, and has the dtype, shape and bounds of the first. */
  run(input: Value): Value;
}

/**
 * Computes the result of `work` by a plan. There is no repeat if some of the work ran outside that plan, checks
 * indices, or takes numbers that change, such as random ones.
 */
export function repeatable(input: Value, work: () => Value): { result: Value; repeat: Repeat | undefined } {
  let [result, repeat, isFixed] = [input, undefined as Repeat | undefined, true];
  const change = (): void => void (isFixed = false);
  // A guard is a setting, which stays as it was for as long as the weights do.
  const note = ({ kind }: HostEvent): void => void (kind !== "guard" && change());
  const watcher: Tracer = { note, noteFlag: change, noteUnrepeatable: change, holdsWithin: () => true };
  const record = (): void => {
    result = request(tracer.during(watcher, work));
    if (openGraph.current!.hasResolved) change();
  };
  planned(record, (recorded, roots) => {
    const { key, plan, hasChecks, run } = planFor(recorded, roots, evaluate(input));
    const slot = key.buffers.indexOf(evaluate(input));
    if (isFixed && !hasChecks && slot >= 0) {
      const held = key.nodes.filter((node) => node.form.kind === "stored" && node !== input);
      const [{ buffers, scalars }, checks, { device, dtype, shape }] = [key, inheritChecks(held), result];
      for (const node of held) node.retain();
      repeat = {
        run(next) {
          const [buffer] = plan.run(buffers.with(slot, evaluate(next)), scalars);
          return new Value(device, dtype, shape, { kind: "stored", buffer }, checks);
        },
        [Symbol.dispose]: () => held.splice(0).forEach((node) => node.release()),
      };
    }
    run();
  });
  return { result, repeat };
}
