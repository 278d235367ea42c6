import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

const SHADERS = `%%metal
kernel void scatter(device float* out, constant uint& stride, uint i [[thread_position_in_grid]]) {
  out[i * stride] = sqrt(float(i * i));
  os_log_default.log("thread %u", i);
}
kernel void spin(device atomic_uint* flag) {
  while (atomic_load_explicit(flag, memory_order_relaxed) == 0);
}`;

describe("shaders in a kernel", () => {
  // A GPU must not be left spinning, and Apple's reports no stray write.
  const kernel = useKernel({ env: { ...process.env, METALBOOK_DEVICE: "cpu" } });
  const scatter = (stride) => `scatter.dispatch({ out, stride: ${stride} }, { threads: 3 })`;
  let shaderCell;
  before(async () => {
    shaderCell = (await kernel().execute(SHADERS)).reply.execution_count;
    await kernel().evaluate("const out = tensor.zeros([3]), kept = tensor([4, 5])");
  });

  it("has each of the library's exports as a global", async () => {
    const code = "Object.entries(await import('metalbook')).filter(([name, value]) => globalThis[name] !== value)";
    expect(await kernel().evaluate(code)).to.equal("[]");
    expect(await kernel().evaluate("out instanceof Tensor")).to.equal("true");
  });

  it("declares each kernel, and prints its log under the cell that dispatched it", async () => {
    const cell = await kernel().execute(scatter(1));
    expect(cell.stdout.trim().split("\n")).to.have.members(["thread 0", "thread 1", "thread 2"]);
    expect(await kernel().evaluate("out.toArray()")).to.equal("[ 0, 1, 2 ]");
  });

  it("says so when a shader's cell lacks %%metal, and not when a string holds the shader", async () => {
    const shader = SHADERS.replace("%%metal\n", "");
    expect((await kernel().execute(shader)).traceback).to.include("Make %%metal its first line");
    expect((await kernel().execute(`const text = \`\n${shader}\`);`)).traceback).not.to.include("%%metal");
  });

  it("shows a compile error at the cell's own line, and keeps the earlier kernel", async () => {
    for (const opening of ["\n", "#include <metal_stdlib>\n"]) {
      const source = `%%metal\n${opening}kernel void scatter(device float* out) {\n  out[0] = missing;\n}`;
      const { reply, traceback } = await kernel().execute(source);
      expect(traceback).to.match(new RegExp(`^ShaderError: In \\[${reply.execution_count}\\]:4:12: .*missing`));
      expect(traceback).to.include("4 |   out[0] = missing;").and.not.include("_mb");
    }
    expect(await kernel().evaluate("scatter.parameters[1].name")).to.equal("'stride'");
    const { stderr } = await kernel().execute(`${scatter(1)}; ${scatter(1)}`);
    expect(stderr.trim()).to.match(
      /^Warning: the last attempt, In \[\d+\], did not compile, so "scatter" is still .*$/,
    );
  });

  it("fails the cell that queued a faulty dispatch, and loses no variable", async () => {
    const { traceback } = await kernel().execute(`${scatter(1000)}; const afterwards = 1`);
    expect(traceback).to.include(`In [${shaderCell}]:3:`).and.include("out of bounds");
    expect(await kernel().evaluate(`${scatter(0)}; [kept.toArray(), afterwards]`)).to.equal("[ [ 4, 5 ], 1 ]");
  });

  it("interrupts an endless shader, wherever the cell waits for it", async () => {
    await kernel().evaluate(`const flag = metal.device.buffer(Uint32Array.of(1));
      spin.dispatch({ flag }, { threads: 1 }); flag.write(Uint32Array.of(0))`);
    for (const wait of ["", "flag.read(Uint32Array)", "await new Promise(() => {})"]) {
      const cell = kernel().begin(`spin.dispatch({ flag }, { threads: 1 }); console.log("queued"); ${wait}`);
      await cell.until(() => cell.stdout);
      await kernel().interrupt();
      expect((await cell.done()).reply.ename).to.equal("Interrupted");
      expect(await kernel().evaluate(`${scatter(1)}; [kept.toArray(), out.toArray()]`)).to.equal(
        "[ [ 4, 5 ], [ 0, 1, 2 ] ]",
      );
    }
  });

  it("completes the standard library, attributes and the cell's own names", async () => {
    const matches = async (code) => (await kernel().request("complete_request", { code: `%%metal\n${code}` })).matches;
    expect(await matches("float x = smooth")).to.eql(["smoothstep"]);
    expect(await matches("kernel void f(uint i [[thread_position_in_g")).to.eql(["thread_position_in_grid"]);
    expect(await matches("float weight; weig")).to.eql(["weight"]);
    expect((await kernel().request("complete_request", { code: "scatter.disp" })).matches).to.include("dispatch");
    expect((await kernel().request("complete_request", { code: "%%met" })).matches).to.eql(["%%metal"]);
  });

  it("explains a function at the cursor, or for its name and a question mark", async () => {
    const code = "%%metal\nkernel void f() { float x = mix(1, ";
    const { data } = await kernel().request("inspect_request", { code, cursor_pos: code.length });
    expect(data["text/plain"]).to.match(/^T mix\(T x, T y, T t\)\s+A blend/);
    await kernel().execute("%%metal\n// Doubles x.\nfloat twice(float x) { return 2 * x; }");
    await kernel().evaluate("const step = 3");
    const pages = {
      "simd_sum?": /^T simd_sum\(T x\)\s+The sum/,
      "?mem_flags::mem_none": /orders no memory/,
      "twice?": /^float twice\(float x\)\s+Doubles x\.$/,
      "scatter?": /^kernel void scatter\(\s*device float\* out,[^]*\[\[thread_position_in_grid]]\)$/,
      "simdgroup_store?": /^void simdgroup_store\(\n +simdgroup_matrix<T, 8, 8> m,\n +device T\* to,\n/,
      "step?": /Value: 3/,
      "metal::step?": /^T step\(/,
      "%%metal\nstep?": /^T step\(/,
      "metal?": /Metal/,
      "banana?": /^Nothing is called banana/,
    };
    for (const [cell, text] of Object.entries(pages))
      expect((await kernel().execute(cell)).reply.payload[0].data["text/plain"], cell).to.match(text);
  });
});
