// What the CPU's back end reports of a kernel that it has watched. Threads are numbered row-major in the grid.
import type { Token } from "../../msl/token.js";
import type { Bindings, Grid, PipelineSource, Size } from "../backend.js";

export interface Request {
  readonly source: PipelineSource;
  readonly bindings: Bindings;
  readonly grid: Grid;
  readonly elementSizes: readonly number[];
  /** Zero for a check. */
  readonly mostTraced: number;
  /** No step then waits for a compiler or a kernel, and only a part of a long dispatch is watched. */
  readonly inBackground: boolean;
}

/** One thread's use of memory, its wait at a barrier, or whatever else it did wrong. */
export interface Touch {
  readonly thread: number;
  readonly kind: "read" | "write" | "atomic";
  readonly token: Token | undefined;
}

/** The least and the greatest position, on each axis, of some threads. */
export interface Box {
  readonly low: Size;
  readonly high: Size;
}

/** The byte offsets of one thread's first, second and last visit to an access. */
export type Sample = readonly [thread: number, visits: number, first: number, second: number, last: number];

/** Where one access in the source goes. The box holds all threads that made it, and the samples are of the first. */
export interface Pattern extends Box {
  readonly samples: readonly Sample[];
}

export interface MemoryTouch extends Touch {
  readonly pattern?: Pattern;
  /** An atomic that only stores. */
  readonly isStore?: boolean;
}

/** In the order of native/host/cpu/checker/run.h. */
export const problemKinds = [
  "out-of-bounds",
  "race-in-group",
  "race-between-groups",
  "uninitialized",
  "divergent-barrier",
  "texel-outside",
  "local-out-of-bounds",
  "unset-local",
  "inactive-lane",
  "subscript",
  "misaligned",
  "division-by-zero",
  "missing-return",
] as const;

/** The first time that something went wrong at one place. The box holds all threads that it happened in. */
export interface Problem extends Box {
  readonly kind: (typeof problemKinds)[number];
  /** For a thread's own variable, the index of the token that declares it. */
  readonly memory: number;
  /** In bytes. For a thread's own variable and for a subscript, in elements. */
  readonly offset: number;
  /** Of all its offsets. */
  readonly least: number;
  readonly most: number;
  readonly touch: MemoryTouch;
  readonly other: MemoryTouch | undefined;
  readonly count: number;
  /** For a race, a barrier that lies between but lacks the flag for this memory. */
  readonly barrier: Token | undefined;
  /** A length and an element's used size; an alignment; a lane and its group's width; or a texel and its texture's size. */
  readonly details: readonly number[];
}

export interface Access extends Touch {
  readonly memory: number;
  readonly byteOffset: number;
  readonly byteLength: number;
  readonly phase: number;
  readonly indexInGroup: number;
  /** Tells apart the accesses of one line. */
  readonly site: number;
  /** A hash of the branches and the rounds of loops that the thread was in. */
  readonly path: number;
}

export interface Branch {
  /** Its keyword. */
  readonly token: Token;
  readonly executions: number;
  readonly divergent: number;
}

export interface Observations {
  /** The buffers, then the block of threadgroup arguments, then the threadgroup variables, which alone have names. */
  readonly memories: readonly { name: string; byteLength: number; elementSize: number }[];
  readonly problems: readonly Problem[];
  /** One more than were asked for, if there were more. */
  readonly accesses: readonly Access[];
  /** For each thread, its reads and writes of device memory, then of threadgroup memory. */
  readonly counts: Uint32Array;
  readonly branches: readonly Branch[];
  readonly isPartial: boolean;
}

/** Work that its caller moves along, and may give up with `return`. */
export type Steps<Result> = Generator<void, Result, void>;
