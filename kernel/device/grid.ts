import type { Capabilities, Grid, Size } from "./backend.js";
import { checkInteger, checkOptions } from "../base/validate.js";

/** A number, or up to three: x, y and z. */
export type Extent = number | readonly number[];

/**
 * With `threads`, exactly that many run, and the threadgroups at the edge shrink. With `threadgroups`, that many whole
 * groups run. `threadgroup` is 256 by default, or 32 × 8 for a grid of more than one row.
 */
export type GridOptions =
  | {
      /** Runs exactly this many threads: a number, or [x, y, z]. Give this or `threadgroups`. */
      readonly threads: Extent;
      /** Runs this many whole threadgroups: a number, or [x, y, z]. */
      readonly threadgroups?: undefined;
      /** The threads in each group. By default 256, or 32 × 8 for a grid of more than one row. */
      readonly threadgroup?: Extent;
    }
  | {
      /** Runs this many whole threadgroups: a number, or [x, y, z]. */
      readonly threadgroups: Extent;
      /** Runs exactly this many threads: a number, or [x, y, z]. Give this or `threadgroups`. */
      readonly threads?: undefined;
      /** The threads in each group. By default 256, or 32 × 8 for a grid of more than one row. */
      readonly threadgroup?: Extent;
    };

const keys = ["threads", "threadgroups", "threadgroup"];
const maxThreads = 2 ** 32 - 1;
const maxGroups = 2 ** 31 - 1;

function sizeOf(what: string, extent: Extent, least: number): Size {
  if (!Array.isArray(extent)) return [checkInteger("A grid", what, extent, least), 1, 1];
  if (extent.length < 1 || extent.length > 3)
    throw new RangeError(`${what} takes one to three numbers, not ${extent.length}.`);
  const [x, y = 1, z = 1] = extent.map((length) => checkInteger("A grid", what, length, least));
  return [x, y, z];
}

function defaultThreadgroup([x, y, z]: Size, shrinks: boolean): Size {
  const most = y * z > 1 ? 32 : 256;
  if (!shrinks) return [most, 256 / most, 1];
  const width = Math.min(x || 1, most);
  return [width, Math.min(y || 1, Math.floor(256 / width)), 1];
}

export function resolveGrid(
  options: GridOptions,
  { maxThreadsPerThreadgroup, maxThreadgroupSize, name }: Capabilities,
): Grid {
  checkOptions("A grid", options, keys);
  const byThreads = options.threads !== undefined;
  if (byThreads === (options.threadgroups !== undefined))
    throw new TypeError("A grid needs either threads or threadgroups.");
  const count = byThreads ? sizeOf("threads", options.threads, 0) : sizeOf("threadgroups", options.threadgroups!, 0);
  const group =
    options.threadgroup === undefined
      ? defaultThreadgroup(count, byThreads)
      : sizeOf("threadgroup", options.threadgroup, 1);
  const volume = group[0] * group[1] * group[2];
  if (volume > maxThreadsPerThreadgroup) {
    throw new RangeError(
      `A threadgroup of ${volume} threads is past the limit of ${maxThreadsPerThreadgroup} (maxThreadsPerThreadgroup).`,
    );
  }
  const threads: Size = byThreads ? count : [count[0] * group[0], count[1] * group[1], count[2] * group[2]];
  for (let axis = 0; axis < 3; axis++) {
    if (group[axis] > maxThreadgroupSize[axis]) {
      throw new RangeError(
        `A threadgroup on ${name} has at most ${maxThreadgroupSize[axis]} threads along ${"xyz"[axis]}, not ${group[axis]}.`,
      );
    }
    if (threads[axis] > maxThreads || threads[axis] / group[axis] > maxGroups) {
      throw new RangeError(
        `A grid has at most ${maxThreads} threads in ${maxGroups} threadgroups along ${"xyz"[axis]}, not ${threads[axis]} threads.`,
      );
    }
  }
  if (threads[0] * threads[1] * threads[2] > Number.MAX_SAFE_INTEGER)
    throw new RangeError("A grid has fewer than 2^53 threads in all.");
  return { threads, threadgroup: group };
}
