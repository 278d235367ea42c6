import { inspect } from "node:util";
import type { Kernel } from "../device/kernel.js";
import { arraysOf, type Constants, type PuzzleArray, type PuzzleDefinition } from "./definition.js";
import { type Grade, grade } from "./grade.js";

/** A task for a kernel, which can mark an attempt. */
export class Puzzle {
  /** Its task, arrays, grid and budget. */
  readonly definition: PuzzleDefinition;
  /** @internal */
  readonly arrays: readonly PuzzleArray[];

  /** @internal */
  constructor(definition: PuzzleDefinition) {
    this.arrays = arraysOf(definition);
    this.definition = definition;
  }

  /** Runs the checker on a kernel, tries it on random inputs, and counts its accesses. */
  grade(kernel: Kernel): Grade {
    return grade(this.definition, this.arrays, kernel);
  }

  [inspect.custom](): string {
    return `Puzzle(${this.definition.title})`;
  }
}

/** Makes a puzzle of your own. */
export function define<Input extends string, Output extends string, Given extends Constants = {}>(
  definition: PuzzleDefinition<Input, Output, Given>,
): Puzzle {
  return new Puzzle(definition as PuzzleDefinition);
}
