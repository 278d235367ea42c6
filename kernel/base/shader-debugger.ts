// Joins Jupyter's debugger to the library's dispatches. Neither imports the other.

/** A shader's text, by the name that its errors give it. */
export interface ShaderFile {
  readonly name: string;
  readonly text: string;
}

export interface LineBreakpoint {
  readonly line: number;
  readonly condition?: string;
}

export interface ShaderFrame {
  readonly name: string;
  readonly file: ShaderFile;
  readonly line: number;
  readonly column: number;
}

export interface ShaderStop {
  readonly reason: "breakpoint" | "step" | "exception";
  readonly text?: string;
  /** Innermost first. */
  readonly frames: readonly ShaderFrame[];
}

/** A value that is already put in words. */
export class ShaderVariable {
  constructor(
    readonly text: string,
    readonly members?: () => [name: string, variable: ShaderVariable][],
  ) {}
}

export type ShaderMove = "continue" | "stepOver" | "stepInto" | "stepOut";

/** A place in one dispatch. It starts before the kernel's first line. */
export interface ShaderCursor {
  /** Undefined once the kernel has ended. */
  move(kind: ShaderMove): ShaderStop | undefined;
  variables(frame: number): [name: string, variable: ShaderVariable][];
  /** The value in each thread, or the one value that all have. */
  evaluate(expression: string, frame: number): unknown;
}

export interface ShaderDebugger {
  /** The user is stepping into whatever the current line calls. */
  readonly stepsIn: boolean;
  breakpointsIn(file: ShaderFile): readonly LineBreakpoint[];
  /** Returns when the user has left the kernel. */
  pauseIn(cursor: ShaderCursor): void;
}

export const shaderDebugger: { attached?: ShaderDebugger } = {};
