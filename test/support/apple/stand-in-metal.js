import assert from "node:assert/strict";
import { addon } from "#kernel/backends/host/addon.js";
import { resolveDevice } from "#kernel/device/metal.js";
import { runGraph } from "./stand-in-graphs.js";
import { compileLibrary, compilePipeline, runDispatch } from "./stand-in-shaders.js";

const MEMORY = 2 ** 32;
const MOST_FAULTS = 2;
const cpu = () => resolveDevice("cpu");
const viewed = new WeakMap();

function contents({ buffer }) {
  assert(!buffer.isReleased && buffer.storage !== "private", "the buffer has no contents");
  return buffer.memory;
}

function objectsOf({ bindings = [], operands = [], from, to, buffer, texture }) {
  return [from, to, buffer, texture, ...bindings.map((each) => each.object), ...operands.map((each) => each.buffer)];
}

function run(command) {
  const { kind, from, to, fromOffset = 0, toOffset = 0, length, buffer, texture } = command;
  if (kind === "dispatch") return runDispatch(command);
  if (kind === "graph") return runGraph(command);
  if (kind === "copy" || kind === "clear") {
    assert(length > 0 && [fromOffset, toOffset, length].every((count) => count % 4 === 0), "a blit of part of a word");
    if (kind === "clear") return buffer.memory.write(new Uint8Array(length));
    assert(from !== to || Math.abs(fromOffset - toOffset) >= length, "a blit between ranges that overlap");
    return from.memory.copyTo(to.memory, { sourceOffset: fromOffset, destinationOffset: toOffset, byteLength: length });
  }
  const { width, layout, buffer: pixels } = texture.pixels;
  assert.equal(command.bytesPerRow, width * layout.channels * layout.channelBytes);
  if (kind === "toTexture") buffer.memory.copyTo(pixels, { byteLength: pixels.byteLength });
  else pixels.copyTo(buffer.memory);
}

function runBatch(queue, batch) {
  const { write } = process.stdout;
  process.stdout.write = (text) => batch.logs && queue.log.push(text);
  const outcome = { startSeconds: performance.now() / 1000 };
  try {
    if (queue.faults >= MOST_FAULTS) throw new Error("Ignored (kIOGPUCommandBufferCallbackErrorSubmissionsIgnored)");
    if (queue.failsNext) throw new Error("Discarded (victim of GPU error/recovery)");
    batch.commands.forEach(run);
    cpu().synchronize();
  } catch (error) {
    outcome.error = error.message;
    queue.faults++;
  } finally {
    process.stdout.write = write;
    queue.failsNext = false;
  }
  return { ...outcome, endSeconds: performance.now() / 1000 };
}

export function standInForMetal(asJob) {
  const queue = { batches: new Map(), log: [], failsNext: false, faults: 0, committed: 0 };
  return {
    /** For tests to look at, and to fail a batch. */
    queue,
    devices: () => [
      {
        device: {},
        name: "Stand-in",
        isAppleSilicon: true,
        hasUnifiedMemory: true,
        maxBufferLength: MEMORY,
        recommendedMaxWorkingSetSize: MEMORY,
        maxThreadgroupMemoryLength: 32768,
        maxThreadgroupSize: [1024, 1024, 1024],
      },
    ],
    newBuffer({ length, storage }) {
      assert(length > 0 && (storage !== "noCopy" || length % addon().pageSize === 0));
      return { storage, memory: storage === "noCopy" ? cpu().wrap(cpu().allocate(length)) : cpu().scratch(length) };
    },
    view(call) {
      cpu().synchronize();
      const view = addon().view(contents(call).use("view", true).address, call.length);
      viewed.set(view, call.buffer);
      return view;
    },
    copyIn(call) {
      contents(call).write(call.bytes, call.offset);
      cpu().synchronize();
    },
    copyOut: (call) =>
      call.bytes.set(contents(call).read(Uint8Array, { byteOffset: call.offset, byteLength: call.bytes.length })),
    newTexture({ textureType, format, width, height, depth, arrayLength }) {
      const extents = {
        height: /^[23]/.test(textureType) ? height : undefined,
        depth: textureType === "3D" ? depth : undefined,
        arrayLength: textureType.endsWith("Array") ? arrayLength : undefined,
      };
      return { textureType, pixels: cpu().texture({ format, width, ...extents }) };
    },
    newSampler: ({ filter, s, t, r, normalizedCoordinates }) => ({
      sampler: cpu().sampler({ filter, addressMode: [s, t, r], normalizedCoordinates }),
    }),
    newLibrary: asJob(compileLibrary),
    newPipeline: asJob(compilePipeline),
    newGraph: ({ nodes }) => ({ nodes }),

    newQueue() {
      assert(
        [...queue.batches.values()].every(({ outcome }) => outcome),
        "two queues at work keep no order",
      );
      return Object.assign(queue, { faults: 0 });
    },
    commit({ serial, commands, logs }) {
      if (queue.batches.has(serial)) return;
      assert(serial > queue.committed);
      assert(!commands.flatMap(objectsOf).some((object) => object?.isReleased), "a released object");
      queue.committed = serial;
      queue.batches.set(serial, { commands, logs, polls: 0 });
    },
    outcome({ serial, timeoutMs }) {
      for (const [earlier, { outcome }] of queue.batches) {
        if (earlier < serial) assert(outcome && queue.batches.delete(earlier));
      }
      const batch = queue.batches.get(serial);
      if (timeoutMs > 0 || ++batch.polls > 1000) batch.outcome ??= runBatch(queue, batch);
      return batch.outcome;
    },
    takeLog: () => queue.log.splice(0),
  };
}
