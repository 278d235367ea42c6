// A primitive that changes a part of its input, or adds to its end, starts with a copy. If nothing needs the source
// afterwards, the two are one buffer and the copy goes, so a loop of small updates costs only what it changes.

import type { Buffer } from "../device/buffer.js";
import type { Recorded } from "./recording.js";

/** `isTemporary` tells the buffers that only these commands see. Others keep their identity, and `isOutput` may absorb some. */
export function withoutNeedlessCopies(
  recorded: readonly Recorded[],
  isTemporary: (buffer: Buffer) => boolean,
  isOutput: (buffer: Buffer) => boolean,
): readonly Recorded[] {
  const uses = new Map<Buffer, { readonly first: number; last: number; isApart: boolean }>();
  recorded.forEach(({ command, buffers }, at) => {
    for (const buffer of buffers) {
      if (!uses.has(buffer)) uses.set(buffer, { first: at, last: at, isApart: false });
      const use = uses.get(buffer)!;
      use.last = at;
      // A plan may keep an upload between runs, and a user's kernel is checked against its buffers' lengths.
      use.isApart ||= command.kind === "write" || command.kind === "kernel";
    }
  });
  const merged = new Map<Buffer, Buffer>();
  const isNeedless = ({ command, buffers: [from, to] }: Recorded, at: number): boolean =>
    command.kind === "copy" &&
    command.sourceOffset === 0 &&
    command.destinationOffset === 0 &&
    command.byteLength === from.byteLength &&
    isTemporary(from) &&
    (isTemporary(to) || isOutput(to)) &&
    uses.get(from)!.last === at &&
    uses.get(to)!.first === at &&
    !uses.get(from)!.isApart &&
    !uses.get(to)!.isApart;
  // From the end, so that a whole chain takes the name of its last buffer.
  const kept: Recorded[] = [];
  for (let at = recorded.length - 1; at >= 0; at--) {
    const each = recorded[at];
    const buffers = each.buffers.map((buffer) => merged.get(buffer) ?? buffer);
    if (isNeedless(each, at)) merged.set(each.buffers[0], buffers[1]);
    else kept.push({ ...each, buffers });
  }
  return kept.reverse();
}
