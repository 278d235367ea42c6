// A back end runs work in the order that it is given. Queues are made independent here, by holding a queue's work back
// while it waits for an event. Every signal passes through here too, so a wait that nothing can end is seen at once.
import type { Event } from "./events.js";

export interface Wait {
  readonly event: Event;
  readonly value: number;
  /** A fence that nothing has updated yet. It holds the queue only until someone waits for the device. */
  readonly yields: boolean;
}

export type QueueStep = Wait | (() => void);

export interface Submission {
  readonly steps: readonly QueueStep[];
  next: number;
  /** Why the remaining steps will never run. */
  error?: unknown;
}

export class Scheduler {
  /** Only the queues that have work held back. */
  private readonly queues = new Map<object, Submission[]>();
  private advancing = false;

  submit(queue: object, submission: Submission): void {
    if (!this.queues.get(queue)?.push(submission)) this.queues.set(queue, [submission]);
    this.advance();
  }

  /** Hands the device every step that no longer waits. */
  advance(yielding = false): void {
    // A step may itself wait for the device, as a copy between devices does.
    if (this.advancing || this.queues.size === 0) return;
    this.advancing = true;
    try {
      const round = (yields: boolean): boolean =>
        [...this.queues.keys()].some((queue) => this.advanceQueue(queue, yields));
      while (round(false) || (yielding && round(true))) continue;
    } finally {
      this.advancing = false;
    }
  }

  /** Called before every wait for the device. */
  settle(): void {
    this.advance(true);
  }

  /** The wait that holds a queue, or any queue. */
  obstacle(queue?: object): Wait | undefined {
    const [first] = (queue ? this.queues.get(queue) : this.queues.values().next().value) ?? [];
    return first?.steps[first.next] as Wait | undefined;
  }

  /** After an interrupt, which may have stopped `advance` anywhere. */
  abandon(): void {
    for (const submission of [...this.queues.values()].flat())
      submission.error = new Error("The command buffer was interrupted.");
    this.queues.clear();
    this.advancing = false;
  }

  private advanceQueue(queue: object, yielding: boolean): boolean {
    const submissions = this.queues.get(queue)!;
    const [submission] = submissions;
    const first = submission.next;
    try {
      for (; submission.next < submission.steps.length; submission.next++) {
        const step = submission.steps[submission.next];
        if (typeof step === "function") step();
        else if (step.event.promised < step.value && !(yielding && step.yields)) return submission.next > first;
      }
    } catch (error) {
      submission.error = error;
      throw error;
    } finally {
      if (submission.error !== undefined || submission.next === submission.steps.length) submissions.shift();
      if (submissions.length === 0) this.queues.delete(queue);
    }
    return true;
  }
}

export function deadlock({ event, value }: Wait): Error {
  return new Error(
    `A command buffer waits for an event to reach ${value}, but the event will reach only ${event.promised}: nothing that can run signals it. ` +
      "Commit the work that signals it, or set a shared event's signaledValue, before you wait.",
  );
}
