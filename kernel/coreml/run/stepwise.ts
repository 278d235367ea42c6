// Runs a model as it goes, for one that needs the device's numbers to go on, as in a loop or a branch.

import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import type { Check, Explain } from "../../graph/checks.js";
import { recorder, type Command } from "../../graph/commands.js";
import type { Status } from "../../graph/draft.js";
import { copyOf } from "../../graph/evaluate.js";
import { Relay } from "../../graph/relay.js";
import { Value } from "../../graph/value.js";
import { Frame } from "./frame.js";
import { writesState, type Graph } from "./graph.js";
import { toValue } from "./items.js";
import { OUTPUTS, type Inputs, type Labeller } from "./prediction.js";
import { scheduleOf } from "./schedule.js";

class Watcher extends Relay {
  readonly statuses: Status[] = [];
  beforeCommand: (() => void) | undefined;

  override note(command: Command, buffers: readonly Buffer[]): void {
    this.beforeCommand?.();
    super.note(command, buffers);
  }

  override noteStatus(status: Buffer, explain: Explain): Check[] {
    this.statuses.push({ status, explain });
    return [];
  }
}

/** The results belong to the current scope. `beforeWrite` is called before any command that may change a state. */
export function runStepwise(
  graph: Graph,
  device: Device,
  inputs: Inputs,
  labelOf: Labeller,
  beforeWrite: (() => void) | undefined,
): { results: Map<string, Value>; statuses: readonly Status[] } {
  const [watcher, frame] = [new Watcher(), new Frame(device, (name) => graph.constants.get(name)!)];
  return recorder.during(watcher, () => {
    try {
      for (const [name, item] of inputs) frame.set(name, item);
      for (const step of scheduleOf(graph)) {
        watcher.operation = labelOf(step.node);
        watcher.beforeCommand = writesState(step.node) ? beforeWrite : undefined;
        frame.execute(step);
        frame.drop(step.releases);
      }
      [watcher.operation, watcher.beforeCommand] = [OUTPUTS, undefined];
      const results = new Map(graph.outputs.map((name) => [name, copyOf(toValue(frame.get(name), device))]));
      return { results, statuses: watcher.statuses };
    } finally {
      frame.clear();
    }
  });
}
