import { expect } from "chai";
import { metal, sampling, tensor } from "metalbook";
import { rejection } from "../support/tensors.js";

describe("array habits", () => {
  const holders = {
    "buffer.read(Float32Array)": () => metal.device.buffer(8),
    "texture.read()": () => metal.device.texture({ width: 2 }),
    tokenIds: () => sampling.distribution([1, 2]),
  };
  const habits = [
    (x) => x[0],
    (x) => x[-1],
    (x) => (x[1] = 9),
    (x) => x.length,
    (x) => Array.from(x),
    (x) => [...x],
    (x) => new Float32Array(x),
    (x) => x.map(Math.abs),
  ];
  for (const [advice, make] of Object.entries(holders)) {
    it(`are errors that point to ${advice}`, () => {
      const holder = make();
      for (const habit of habits) expect(() => habit(holder), String(habit)).to.throw(TypeError, advice);
    });
  }
});

describe("assignment", () => {
  it("to a read-only or misspelt property is an error", () => {
    const { device } = metal;
    const [buffer, event] = [device.buffer(8), device.sharedEvent()];
    expect(() => (buffer.byteLength = 16)).to.throw("read only property 'byteLength'");
    expect(() => (device.texture({ width: 2 }).width = 4)).to.throw("read only property 'width'");
    expect(() => (device.sampler().filter = "linear")).to.throw("read only property 'filter'");
    expect(() => (sampling.distribution([1, 2]).token = 0)).to.throw("read only property 'token'");
    expect(() => (device.maxBufferLength = 1)).to.throw("read only property 'maxBufferLength'");
    expect(() => (event.signalledValue = 1)).to.throw('Did you mean "signaledValue"?');
    expect(() => (metal.device = "cpu")).to.throw("metal.use");
    expect(() => (metal.defaultDevice = "cpu")).to.throw("defaultDevice");
    for (const object of [
      device,
      buffer,
      device.queue(),
      device.queue().commandBuffer(),
      device.fence(),
      device.event(),
    ])
      expect(() => (object.label = "mine")).to.throw('no property "label"');
  });

  it("cannot lower an event", () => {
    const event = metal.device.sharedEvent();
    event.signaledValue = 2;
    expect(() => (event.signaledValue = 0)).to.throw("only rises");
    expect(event.signaledValue).to.equal(2);
  });
});

describe("options", () => {
  it("of the wrong type are refused", async () => {
    const { device } = metal;
    const cases = [
      [() => metal.compile("", { fastMath: "false" }), "fastMath must be true or false"],
      [() => metal.compile("", { defines: new Map([["N", 1]]) }), "defines must be an object"],
      [() => metal.compile("", { includePaths: "shaders" }), "includePaths must be an array"],
      [() => device.sampler({ normalizedCoordinates: 0 }), "must be true or false"],
      [() => device.sampler({ addressMode: ["repeat", "repeat", "repeat", "repeat"] }), "one to three"],
      [() => device.buffer(4, new Map([["storage", "private"]])), "but got Map(1)"],
      [() => tensor.zeros([1], Promise.resolve({ dtype: "int32" })), "expected options"],
      [() => tensor.zeros([1], Object.create({ dtpye: "int32" })), 'no option "dtpye"'],
      [() => sampling.sample([1, 2], { seed: 2n ** 64n }), "must fit in 64 bits"],
      [() => sampling.sample([1, 2], { draw: 0.5, seed: 1 }), "seed cannot apply"],
    ];
    for (const [call, message] of cases) expect(call).to.throw(message);
    expect(await rejection(metal.loadTexture("photo.png", { format: "r8Unorm" }))).to.include('no option "format"');
  });

  it("given to a kernel stay when it is specialized again", () => {
    const library = metal.compile(`
      constant int A [[function_constant(0)]];
      constant int B [[function_constant(1)]];
      kernel void k(device int* out) { *out = (is_function_constant_defined(A) ? A : 0) + B; }`);
    const kernel = library.kernel("k", { constants: { A: 20240100, B: 1 } }).specialize({ constants: { B: 3 } });
    const out = metal.device.buffer(4);
    kernel.dispatch({ out }, { threads: 1 });
    expect(out.read(Int32Array)[0]).to.equal(20240103);
  });
});
