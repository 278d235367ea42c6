// What is asked of the CPU's back end, and what it gives back.
import type { Outline } from "../../msl/debug/outline.js";
import type { Bindings, Grid, PipelineSource } from "../backend.js";

/** Threadgroups run in order until one reaches any of the sites, or for a second or two. */
export interface Search {
  readonly from: number;
  readonly sites: (outline: Outline) => readonly number[];
}

export interface RecordRequest {
  readonly source: PipelineSource;
  readonly bindings: Bindings;
  readonly grid: Grid;
  /** Row-major in the grid. */
  readonly group: number | Search;
  /** For each thread. */
  readonly mostStatements: number;
  readonly mostBytes: number;
}

export interface SharedVariable {
  readonly probe: number;
  readonly type: number;
  readonly address: number;
  /** In a snapshot. */
  readonly offset: number;
}

export interface Logs {
  readonly outline: Outline;
  /** The last one that ran. */
  readonly group: number;
  readonly isFound: boolean;
  /** Some thread of some threadgroup ran for too long. */
  readonly wasCut: boolean;
  readonly types: string;
  /** By slot. */
  readonly buffers: readonly { readonly address: number; readonly length: number }[];
  readonly shared: readonly SharedVariable[];
  /** With the message of the fault that ended the thread, if one did. */
  readonly threads: readonly { readonly log: Uint8Array; readonly fault: string | undefined }[];
  /** Of threadgroup memory, at each barrier. */
  readonly snapshots: readonly Uint8Array[];
}
