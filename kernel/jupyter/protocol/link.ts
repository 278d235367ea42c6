// The messages and shared memory between the main thread, which runs cells, and the socket thread.
import type { MessagePort } from "node:worker_threads";
import type { Json } from "../../base/json.js";
import type { Connection } from "./connection.js";
import type { Outgoing } from "./wire.js";

export type StreamName = "stdout" | "stderr";

/** The request on whose behalf code is running. */
export interface Origin {
  header: string;
  silent: boolean;
  allowStdin: boolean;
}

/** Flow control: writers wait once this much output, measured by `weightOf`, is unsent. */
export const WINDOW: number = 1 << 22;

/**
 * Text and messages weigh enough that a full window is sent within a second, at the pace in pace.ts, so an interrupt is
 * seen soon. Updates weigh their size alone, since a waiting one gives way to the next. Printed text that does not start
 * a message is "text". A picture that has yet to be painted weighs more, for the time that takes.
 */
export function weightOf(type: string, size: number, isUnpainted: boolean = false): number {
  const isLight = type === "text" || type === "update_display_data";
  const fixed = isUnpainted ? WINDOW / (isLight ? 64 : 16) : isLight ? 64 : WINDOW / 256;
  // Past the window, more weight changes nothing. The cap keeps the wrapping total comparable.
  return fixed + Math.min(type === "text" || type === "stream" ? 8 * size : size, WINDOW);
}

/** Splits text into pieces without splitting a surrogate pair. */
export function* piecesOf(text: string, length: number): Generator<string> {
  for (let start = 0; start < text.length;) {
    const end = start + length + (text.codePointAt(start + length - 1)! > 0xffff ? 1 : 0);
    yield text.slice(start, end);
    start = end;
  }
}

/** Slots of the Int32Array that both threads share. */
export const Slot = {
  /** The running total of output weight that has left the process, or never will. It wraps round. */
  released: 0,
  /** How many `sync` notes the socket thread has dealt with. */
  synced: 1,
  interruptsRequested: 2,
  interruptsHandled: 3,
  /** Counts answers on the input port. */
  inputs: 4,
  count: 5,
} as const;

export interface LinkSetup {
  connection: Connection;
  slots: Int32Array;
  port: MessagePort;
  inputPort: MessagePort;
  sigintDescriptor: number;
  /** The standard error that the kernel started with, which leads to Jupyter's log. */
  logDescriptor: number;
}

/** From the main thread. `total` is the running total of output weight, this note's included. */
export type Note =
  | { kind: "stream"; name: StreamName; text: string; parent: string; total: number }
  | { kind: "publish"; message: Outgoing; total: number }
  | { kind: "sync"; count: number }
  | { kind: "pipes"; stdout: number; stderr: number; ownerOfOld?: Origin }
  | { kind: "input"; prompt: string; password: boolean }
  | { kind: "event"; event: unknown }
  | { kind: "result"; value: unknown }
  | { kind: "failure"; reason: string }
  | { kind: "close" };

/** To the main thread. There is one call at a time. */
export type Command =
  | { kind: "call"; method: string; parameters: unknown; origin: Origin }
  | { kind: "interrupt"; count: number }
  | { kind: "exit" };

export interface ErrorContent {
  ename: string;
  evalue: string;
  traceback: string[];
}

export interface ExecuteCall {
  code: string;
  count: number;
  storeHistory: boolean;
  userExpressions: Record<string, string>;
}

export interface Execution {
  error?: ErrorContent;
  /** The result as plain text, for the history. */
  output?: string;
  /** Set when the cell only asks about a name. */
  help?: { subject: string; detailed: boolean };
  userExpressions: Record<string, Json>;
}
