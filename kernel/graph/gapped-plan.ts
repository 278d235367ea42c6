// A plan with gaps, which each run fills with commands of its own. A decoder's shapes change with every token, but few
// of its steps notice: those are drafted again for each token, and the others are replayed.

import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { acquire, discard, issue, recorder } from "./commands.js";
import type { Draft, Status } from "./draft.js";
import type { ScalarArgument } from "./live-scalar.js";
import { Plan } from "./plan.js";
import { Placeholder } from "./recording.js";
import { shareBySize } from "./schedule.js";
import { assign, guarded, live, type HostEvent } from "./tracing.js";

/** Those of the plan, and then those of its gaps. They are the caller's. */
export interface Outcome {
  readonly outputs: readonly Buffer[];
  readonly statuses: readonly Status[];
}

/** Queues a run. It calls `begin` when the last thing that may fail is done, before the first command. */
export type Queue = (begin?: () => void) => Outcome;

export class GappedPlan {
  readonly #plan: Plan;
  readonly #events: readonly HostEvent[];
  readonly #statuses: readonly Status[];
  /** The memory through which the plan and its gaps pass results. */
  readonly #shared: ReadonlyMap<Buffer, Buffer>;

  /**
   * There is a gap at each of the draft's cuts. A gap may use `inputs` and `shared`, which are placeholders. Only a plan
   * that `writesInputs` has gaps, or tells when it begins.
   */
  constructor(
    private readonly device: Device,
    draft: Draft,
    private readonly inputs: readonly Buffer[],
    shared: readonly Buffer[],
    writesInputs: boolean,
  ) {
    const given = new Set([...inputs, ...shared]);
    this.#events = draft.events;
    this.#statuses = draft.statuses;
    this.#plan = new Plan(device, draft.commands, {
      inputs: [...given],
      outputs: [...draft.outputs, ...draft.statuses.map(({ status }) => status)],
      scalars: draft.events.flatMap((event) => (event.kind === "scalar" ? [event.scalar] : [])),
      isOwn: (buffer) => buffer instanceof Placeholder && !given.has(buffer),
      pauses: writesInputs ? [0, ...draft.cuts] : [],
    });
    this.#shared = new Map(
      [...given].slice(inputs.length).map((buffer) => [buffer, device.scratch(buffer.byteLength)]),
    );
  }

  /** False once a setting that decided its work has changed. */
  get isCurrent(): boolean {
    return this.#events.every((event) => event.kind !== "guard" || Object.is(guarded(event.compute), event.expected));
  }

  /** Compiles and allocates for a run. `gaps` has a cut after each gap's commands; what follows them goes last. */
  prepare(inputs: readonly Buffer[], gaps: Draft): Queue {
    const { commands, cuts } = gaps;
    this.device.driver.finishCompiles?.();
    const bound = new Map(this.inputs.map((input, at) => [input, inputs[at]]));
    for (const [buffer, target] of gaps.renamed) bound.set(buffer, this.#shared.get(target)!);
    const temporaries = this.#allocate(gaps, bound);
    const resolve = (buffer: Buffer): Buffer => bound.get(buffer) ?? this.#shared.get(buffer) ?? buffer;

    return (begin) => {
      const listener = recorder.current;
      const outer = listener?.operation;
      let [next, pause] = [0, 0];
      const fillUpTo = (end: number): void => {
        for (; next < end; next++) {
          if (listener) listener.operation = outer ?? commands[next].operation;
          issue(commands[next].command, commands[next].buffers.map(resolve));
        }
        if (listener) listener.operation = outer;
      };
      const atPause = (): void => (pause++ === 0 ? begin?.() : fillUpTo(cuts[pause - 2]));
      const made = this.#plan.run([...inputs, ...this.#shared.values()], this.#repeatEvents(), atPause);
      fillUpTo(commands.length);
      for (const buffer of temporaries) discard(buffer);
      const statuses = made.splice(made.length - this.#statuses.length);
      return {
        outputs: [...made, ...gaps.outputs.map(resolve)],
        statuses: [
          ...this.#statuses.map(({ explain }, at) => ({ status: statuses[at], explain })),
          ...gaps.statuses.map(({ status, explain }) => ({ status: resolve(status), explain })),
        ],
      };
    };
  }

  dispose(): void {
    for (const buffer of this.#shared.values()) buffer.dispose();
  }

  /** Binds the gaps' own placeholders. Gives the temporaries. */
  #allocate({ commands, outputs, statuses }: Draft, bound: Map<Buffer, Buffer>): Buffer[] {
    for (const buffer of outputs) bound.set(buffer, acquire(this.device, buffer.byteLength));
    for (const { status } of statuses) bound.set(status, acquire(this.device, status.byteLength));
    const isTemporary = (buffer: Buffer): boolean =>
      buffer instanceof Placeholder && !bound.has(buffer) && !this.#shared.has(buffer);
    const { byteLengths, places } = shareBySize(
      commands.map(({ buffers }) => buffers.filter(isTemporary)),
      ({ byteLength }) => byteLength,
    );
    const temporaries = byteLengths.map((byteLength) => acquire(this.device, byteLength));
    for (const [buffer, place] of places) bound.set(buffer, temporaries[place]);
    return temporaries;
  }

  /** Through tracing's own functions, so that a trace around the run keeps them live too. */
  #repeatEvents(): ScalarArgument[] {
    const scalars: ScalarArgument[] = [];
    for (const event of this.#events) {
      if (event.kind === "scalar") scalars.push(live(event.compute));
      else if (event.kind === "assign") assign(event.holder as Record<PropertyKey, unknown>, event.key, event.compute);
    }
    return scalars;
  }
}
