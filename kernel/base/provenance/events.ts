// What the library tells the kernel about a run. Outside the kernel nobody listens.

import type { Json } from "../json.js";

export interface RunListener {
  /** `experiment.record` has an output for the cell, which holds `value`. */
  recording(name: string, output: { data: Json; metadata: Json }, value: unknown): void;
  saving(path: string, contents: unknown): string;
  /** A tensor is being turned into text, which may not hold all of it. */
  stringifying(tensor: object): void;
  /** Shaders' messages, in the order in which their threads happened to run. */
  logging(text: string): void;
  /** A device's own clock is being read. */
  timing(): void;
}

let listener: RunListener | undefined;

export function listenToRun(given: RunListener): void {
  listener = given;
}

/** Gives the path to write to. Under `--check` that may be another, so that the stored run's file stays as it is. */
export function announceSave(path: string, contents: unknown): string {
  return listener?.saving(path, contents) ?? path;
}

/** Whether anybody heard. */
export function announceRecord(...record: Parameters<RunListener["recording"]>): boolean {
  listener?.recording(...record);
  return listener !== undefined;
}

export const announceText = (tensor: object): void => listener?.stringifying(tensor);
export const announceLog = (text: string): void => listener?.logging(text);
export const announceTiming = (): void => listener?.timing();
