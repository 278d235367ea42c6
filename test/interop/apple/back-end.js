// What only a stand-in can show of the metal back end: failures, interrupts, and what reaches Apple's code.
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { ShaderError, coreml, metal, tensor } from "metalbook";
import { findDevices } from "#kernel/backends/metal/backend.js";
import { WATCHDOG_CHECKS } from "#kernel/cli/doctor/apple-checks.js";
import { pixelFormats } from "#kernel/msl/pixel-formats.js";
import { graphOperations } from "../../support/apple/stand-in-graphs.js";
import { FAILURES } from "../../support/apple/stand-in-metal.js";
import { standIn } from "../../support/apple/stand-in.js";
import { DECODER, decoderFiles, decoderLogits, encodeModel, useModelFolders } from "../../support/coreml.js";
import { kernelOf, thrownBy } from "../../support/shaders.js";
import { expectClose, noise } from "../../support/tensors.js";

const COUNT = "kernel void count(device uint* total, constant uint& at) { total[at] += 1; }";
const nativeSource = (name) => readFileSync(new URL(`../../../native/apple/${name}`, import.meta.url), "utf8");

/** Gives the calls that `work` makes to one entry. */
function spy(entry, work) {
  const [calls, real] = [[], standIn[entry]];
  standIn[entry] = (call) => (calls.push(call), real(call));
  try {
    work();
  } finally {
    standIn[entry] = real;
  }
  return calls;
}

describe("the back end on metal", () => {
  const device = () => metal.use("metal");

  it("has a stand-in with the very entries, operations and formats of native/apple", () => {
    const all = readdirSync(new URL("../../../native/apple", import.meta.url))
      .map(nativeSource)
      .join("");
    const names = (pattern) => [...all.matchAll(pattern)].map((match) => match[1]);
    const entries = Object.keys(standIn).filter((name) => typeof standIn[name] === "function");
    expect(names(/define\(exports, "(\w+)", \1\)/g)).to.have.members(entries);
    expect([...new Set(names(/op == "(\w+)"/g))]).to.have.members(graphOperations);
    const formats = names(/CHANNELS\((\d\w+)\)/g).flatMap((rest) =>
      ["r", "rg", "rgba"].map((channels) => channels + rest),
    );
    expect([...formats, ...names(/\{"(\w+)", MTLPixelFormat/g)]).to.have.members([...pixelFormats.keys()]);
  });

  it("says why a Mac has no device", () => {
    const withDevices = (...list) => findDevices({ devices: () => list });
    expect(() => withDevices()).to.throw("Metal found no GPU");
    expect(() => withDevices({ name: "AMD Radeon", isAppleSilicon: false })).to.throw(/Apple silicon.*AMD Radeon/);
  });

  it("sends the user's text as it is, with includes pasted in, and finds their lines again", () => {
    const folder = mkdtempSync(join(tmpdir(), "metalbook-include-"));
    writeFileSync(join(folder, "a.h"), '\uFEFF#pragma once\r\n#include "b.h"\r\nfloat a() { /* é */ return WRONG; }');
    writeFileSync(join(folder, "b.h"), "constant float b = 2;\n");
    const kernel = "kernel void k(device float* out) { *out = /* kept */ a() + LATER; }";
    const source = `#include <metal_stdlib>\n#include "a.h" // once\n#include "a.h"\n${kernel}`;
    const compile = (defines) => device().compile(source, { includePaths: [folder], defines });
    expect(spy("newLibrary", () => compile({ WRONG: "b", LATER: true }))[0].source).to.include(kernel);
    const where = (defines) => thrownBy(() => compile(defines)).diagnostics[0].location;
    expect(where({ LATER: 1 })).to.include({ file: join(folder, "a.h"), line: 3, column: 28 });
    expect(where({ WRONG: 1 })).to.include({ file: "shader", line: 4, column: 60, source: kernel });
    rmSync(folder, { recursive: true });
  });

  it("keeps to the threadgroup that a kernel states", () => {
    const [count, total] = [
      kernelOf(device(), `[[max_total_threads_per_threadgroup(64)]] ${COUNT}`),
      device().buffer(4),
    ];
    const run = (threadgroup) => count.dispatch({ total, at: 0 }, { threads: 128, threadgroup });
    expect(() => run(128)).to.throw(RangeError, /past the limit of 64/);
    run(64);
  });

  it("refuses a sampler whose results Metal leaves undefined", () => {
    const sample = kernelOf(
      device(),
      "kernel void k(texture2d<float> image, sampler how, device float4* out) { *out = image.sample(how, float2(9)); }",
    );
    const [image, out] = [device().texture({ width: 2, height: 2 }), device().buffer(16)];
    const run = (addressMode) =>
      sample.dispatch(
        { image, out, how: device().sampler({ addressMode, normalizedCoordinates: false }) },
        { threads: 1 },
      );
    expect(() => run("repeat")).to.throw(/counts pixels needs "clampToEdge"/);
    run("clampToZero");
  });

  it("commits many dispatches in few command buffers, and keeps few in flight", () => {
    const [count, total] = [kernelOf(device(), COUNT), device().buffer(4)];
    let most = 0;
    const commits = spy("commit", () => {
      for (let round = 0; round < 1600; round++) {
        count.dispatch({ total, at: 0 }, { threads: 1 });
        most = Math.max(most, standIn.queue.batches.size);
      }
    });
    expect(commits.length).to.be.within(100, 101);
    expect(most).to.be.within(2, 33);
    expect(total.read(Uint32Array)[0]).to.equal(1600);
  });

  it("cuts command buffers by the bytes that they use, before the watchdog would end one", () => {
    const count = kernelOf(device(), COUNT);
    const [total, copy] = [0, 1].map(() => device().buffer(16 << 20));
    device().synchronize();
    const commits = spy("commit", () => {
      for (let round = 0; round < 12; round++) count.dispatch({ total, at: 0 }, { threads: 1 });
      for (let round = 0; round < 6; round++) total.copyTo(copy);
      device().synchronize();
    });
    expect(commits.map(({ commands }) => commands.length)).to.deep.equal([3, 3, 3, 3, 2, 2, 2]);
    expect(copy.read(Uint32Array, { byteLength: 4 })[0]).to.equal(12);
  });

  const CAUSES = {
    "the watchdog": [FAILURES.interactivity, /watchdog.*smaller.*AGX_RELAX_CDM_CTXSTORE_TIMEOUT=1/],
    "the watchdog, unnamed": [{ error: "Internal Error (0000000e:Internal Error)", errorCode: 1 }, /watchdog/],
    "a timeout": [FAILURES.timeout, /watchdog.*smaller/],
    "a hang": [FAILURES.hang, /watchdog.*no progress/],
    "another's fault": [FAILURES.victim, /other work.*again/],
    "a lack of memory": [FAILURES.memory, /out of memory/],
    "revoked access": [{ error: "Revoked", errorCode: 4 }, /earlier faults.*restart the kernel/],
    "a full stack": [{ error: "Overflow", errorCode: 12 }, /stack/],
    "an unknown error, with no guess": [{ error: "Something new", errorCode: 1 }, /Something new$/],
  };
  for (const [title, [failure, advice]] of Object.entries(CAUSES)) {
    it(`names ${title}, in the user's work and in ours`, () => {
      const [count, total, copy] = [kernelOf(device(), COUNT), device().buffer(4), device().buffer(4)];
      for (const [work, subject] of [
        [() => count.dispatch({ total, at: 0 }, { threads: 1 }), '"count"'],
        [() => total.copyTo(copy), "results are lost"],
      ]) {
        device().synchronize();
        work();
        standIn.queue.failsNext = failure;
        const { message } = thrownBy(() => device().synchronize());
        expect(message).to.match(advice).and.include(failure.error).and.include(subject).and.not.include("bounds");
      }
    });
  }

  it("passes the doctor's check of the watchdog only if the error names it", () => {
    const [check] = Object.values(WATCHDOG_CHECKS);
    const endedBy = (failure) => () => {
      // The check clears its buffer first.
      const { commit } = standIn;
      standIn.commit = (call) => {
        if (call.commands[0].kind === "dispatch") [standIn.commit, call.planted] = [commit, failure];
        return commit(call);
      };
      check(device());
    };
    endedBy(FAILURES.interactivity)();
    expect(endedBy({ error: "Something new" })).to.throw("Something new");
  });

  it("gives MPSGraph one matrix with two axes, and stacks in float32", () => {
    device();
    const operandsOf = (...batch) => {
      const [a, b] = [0, 1].map(() => tensor.ones([...batch, 104, 104], { dtype: "float16" }));
      const commands = spy("commit", () => a.matmul(b).data()).flatMap((call) => call.commands);
      return commands.flatMap(({ operands = [] }) => operands.map(({ dtype, shape }) => `${dtype} ${shape.length}`));
    };
    for (const batch of [[], [1, 1]]) expect(operandsOf(...batch)).to.deep.equal(Array(3).fill("float16 2"));
    expect(operandsOf(2)).to.deep.equal(Array(3).fill("float32 3"));
  });

  it("reports a failed command buffer once, by its kernel, and loses no tensor", () => {
    const [count, total] = [kernelOf(device(), COUNT), device().buffer(4)];
    const kept = tensor([1, 2]).mul(2);
    count.dispatch({ total, at: 1 << 20 }, { threads: 1 });
    const error = thrownBy(() => kept.add(1).toArray());
    expect(error).to.be.instanceOf(ShaderError);
    expect(error.message).to.match(/Metal stopped "count"[^]*kernel\.check.*out of bounds/);
    expect(kept.add(1).toArray()).to.deep.equal([3, 5]);
  });

  it("goes on after many faults, and says when macOS has ignored work", () => {
    const [count, total] = [kernelOf(device(), COUNT), device().buffer(4)];
    const run = (at) => (count.dispatch({ total, at }, { threads: 1 }), total.read(Uint32Array)[0]);
    for (let round = 0; round < 3; round++) expect(() => run(1 << 20)).to.throw(/Metal stopped "count"/);
    expect(run(0)).to.equal(1);
    standIn.queue.faults = Infinity;
    expect(() => run(0)).to.throw(/earlier faults.*restart the kernel/);
    expect(run(0)).to.equal(2);
  });

  it("never gives out values whose work failed, nor what was computed from them", () => {
    const [source, lost, derived, other] = [1, 0, 0, 5].map((n) => device().buffer(Uint32Array.of(n)));
    device().synchronize();
    source.copyTo(lost);
    device().driver.mark();
    lost.copyTo(derived);
    standIn.queue.failsNext = FAILURES.victim;
    expect(() => device().synchronize()).to.throw(/results are lost: Discarded/);
    derived.copyTo(source);
    for (const buffer of [lost, derived, source]) expect(() => buffer.read(Uint32Array)).to.throw(/were lost/);
    other.copyTo(lost);
    derived.write(Uint32Array.of(6));
    expect([other, lost, derived].map((buffer) => buffer.read(Uint32Array)[0])).to.deep.equal([5, 5, 6]);
  });

  it("drops what it has not committed at an interrupt, and does not wait for the rest", () => {
    const [count, total] = [kernelOf(device(), COUNT), device().buffer(4)];
    device().synchronize();
    for (let round = 0; round < 20; round++) count.dispatch({ total, at: 0 }, { threads: 1 });
    device().cancel();
    expect(spy("outcome", () => device().finish())).to.deep.equal([]);
    expect(total.read(Uint32Array)[0]).to.equal(16);
  });

  it("commits a batch once, though an interrupt comes just after the call", () => {
    const [count, total] = [kernelOf(device(), COUNT), device().buffer(4)];
    count.dispatch({ total, at: 0 }, { threads: 1 });
    const { commit } = standIn;
    standIn.commit = (call) => (commit(call), expect.fail("interrupted"));
    expect(() => device().synchronize()).to.throw("interrupted");
    standIn.commit = commit;
    count.dispatch({ total, at: 0 }, { threads: 1 });
    expect(total.read(Uint32Array)[0]).to.equal(2);
  });

  describe("with a stateful model", () => {
    const write = useModelFolders();
    const table = noise(DECODER.vocabulary * DECODER.width);
    const feature = (name, dataType, ...ranges) => ({
      name,
      type: {
        multiArrayType: {
          dataType,
          shape: ranges.map(() => 1),
          shapeRange: { sizeRanges: ranges.map((upperBound) => ({ lowerBound: 1, upperBound })) },
        },
      },
    });
    const { context, width } = DECODER;
    const description = {
      input: [feature("inputIds", 131104, 1, context), feature("causalMask", 65568, 1, 1, context, context)],
      output: [{ name: "logits", type: { multiArrayType: { dataType: 65568 } } }],
      state: [
        { name: "cache", type: { stateType: { arrayType: { dataType: 65568, shape: [1, 1, context, width] } } } },
      ],
    };
    const step = (token, position) => ({ inputIds: [[token]], causalMask: tensor.zeros([1, 1, 1, position + 1]) });
    let model;
    before(async () => {
      const described = encodeModel(description, "ModelDescription");
      const header = Buffer.alloc(0x53);
      header.writeUInt32LE(described.length, 0x4b);
      device();
      model = await coreml.load(
        write({ ...decoderFiles(table), "coremldata.bin": Buffer.concat([header, described]) }),
      );
    });

    it("keeps it in Core ML, and reads, writes, copies and resets it", () => {
      const state = model.makeState();
      expect(spy("predict", () => model.predict(step(3, 0), state))[0].state).to.be.an("object");
      const [branch, written] = [state.clone(), model.makeState()];
      written.write("cache", state.read("cache"));
      expectClose(state.read("cache").data().slice(0, width), table.slice(3 * width, 4 * width));
      state.reset();
      expect(state.read("cache").abs().max().item()).to.equal(0);
      for (const each of [branch, written])
        expectClose(model.predict(step(5, 1), each).logits.data(), decoderLogits(table, [3, 5]));
      expect(() => model.predict(step(3, 0))).to.throw(/model.makeState\(\)/);
    });

    it("generates the tokens that our own runtime does", async () => {
      const options = { prompt: [1, 4, 2], maxTokens: 6, seed: 3, endTokens: [] };
      const ours = await coreml.load(model.location, { device: "cpu" });
      expect((await coreml.generate(model, options)).tokenIds).to.deep.equal(
        (await coreml.generate(ours, options)).tokenIds,
      );
    });
  });
});
