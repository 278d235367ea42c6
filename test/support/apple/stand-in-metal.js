import assert from "node:assert/strict";
import { addon } from "#kernel/backends/host/addon.js";
import { resolveDevice } from "#kernel/device/metal.js";
import { ShaderError } from "#kernel/msl/shader-error.js";
import { runGraph } from "./stand-in-graphs.js";
import { compileLibrary, compilePipeline, runDispatch } from "./stand-in-shaders.js";

const MEMORY = 2 ** 32;
const MOST_FAULTS = 2;
/** The watchdog counts time, for which bytes stand here. It spares a lone command, which nobody could have cut. */
const WATCHDOG_BYTES = 2 ** 27;

const failure = (errorCode, text, number, name) => ({
  error: `${text} (${number.toString(16).padStart(8, "0")}:kIOGPUCommandBufferCallbackError${name})`,
  errorCode,
});
/** In the words of macOS. Each code is an MTLCommandBufferError, of which 1 says nothing of the cause. */
export const FAILURES = {
  interactivity: failure(1, "Impacting Interactivity", 14, "ImpactingInteractivity"),
  timeout: failure(2, "Caused GPU Timeout Error", 2, "Timeout"),
  hang: failure(1, "Caused GPU Hang Error", 3, "Hang"),
  pageFault: failure(3, "Caused GPU Address Fault Error", 11, "PageFault"),
  ignored: failure(1, "Ignored (for causing prior/excessive GPU errors)", 4, "SubmissionsIgnored"),
  victim: failure(1, "Discarded (victim of GPU error/recovery)", 5, "InnocentVictim"),
  memory: failure(8, "Insufficient Memory", 8, "OutOfMemory"),
};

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
  if (kind === "indirect") {
    assert(command.offset % 4 === 0, "an indirect buffer's offset is a multiple of 4");
    const counts = buffer.memory.read(Uint32Array, { byteOffset: command.offset, byteLength: 12 });
    return runDispatch({ ...command, threads: command.threadgroup.map((length, axis) => length * counts[axis]) });
  }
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

function refusal({ faults, failsNext }, { commands, planted }) {
  if (faults >= MOST_FAULTS) return FAILURES.ignored;
  const bytes = commands
    .slice(0, -1)
    .flatMap(objectsOf)
    .reduce((sum, object) => sum + (object?.memory?.byteLength ?? 0), 0);
  return failsNext ?? planted ?? (bytes > WATCHDOG_BYTES ? FAILURES.interactivity : undefined);
}

function runBatch(queue, batch) {
  const { write } = process.stdout;
  process.stdout.write = (text) => batch.logs && queue.log.push(text);
  const startSeconds = performance.now() / 1000;
  let failed = refusal(queue, batch);
  try {
    if (!failed) batch.commands.forEach(run);
    cpu().synchronize();
  } catch (error) {
    failed = error instanceof ShaderError ? FAILURES.pageFault : { error: error.message };
  } finally {
    process.stdout.write = write;
    queue.failsNext = undefined;
  }
  if (failed) queue.faults++;
  return { ...failed, startSeconds, endSeconds: performance.now() / 1000 };
}

export function standInForMetal(asJob) {
  const queue = { batches: new Map(), log: [], failsNext: undefined, faults: 0, committed: 0 };
  return {
    /** For tests to look at, and to give the next batch a failure. */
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
    /** A test may add `planted`, a failure for this batch. */
    commit({ serial, commands, logs, planted }) {
      if (queue.batches.has(serial)) return;
      assert(serial > queue.committed);
      assert(!commands.flatMap(objectsOf).some((object) => object?.isReleased), "a released object");
      queue.committed = serial;
      queue.batches.set(serial, { commands, logs, planted, polls: 0 });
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
