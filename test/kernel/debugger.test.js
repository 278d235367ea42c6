import { setTimeout as sleep } from "node:timers/promises";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { DebugClient } from "../support/debug-client.js";
import { useKernel } from "../support/kernel-client.js";

const DEFINITION = `interface Point { x: number }

function scale(point: Point, factor: number): number {
  const scaled = point.x * factor;
  return scaled + 1;
}`;
const USE = `const point = { x: 3, tags: ["a", "b"] };
const first = scale(point, 2);
await new Promise((resolve) => setTimeout(resolve, 1));
first * 10`;

describe("the debugger", () => {
  const kernel = useKernel();
  let debug;
  before(async () => {
    debug = new DebugClient(kernel());
    await kernel().evaluate(DEFINITION);
  });
  beforeEach(() => debug.attach());
  afterEach(() => debug.send("disconnect"));

  it("stops in a cell that ran before it was attached, and shows the stack and variables", async () => {
    const path = await debug.breakAt(DEFINITION, 5);
    const cell = kernel().begin(USE);
    const { reason, where, frames } = await debug.stopped();
    expect([reason, where, frames[0].source.path]).to.eql(["breakpoint", "scale:5 < cell:2", path]);
    expect((await debug.send("source", { source: frames[1].source })).content).to.equal(USE);
    expect(await debug.send("debugInfo")).to.deep.include({ isStarted: true, stoppedThreads: [1] });

    const locals = await debug.scope(frames[0].id, "Locals");
    expect(Object.keys(locals)).to.have.members(["point", "factor", "scaled"]);
    expect(locals.scaled).to.include({ value: "6" });
    expect((await debug.variables(locals.point.variablesReference)).x.value).to.equal("3");
    expect(await debug.scope(frames[1].id, "Globals")).to.include.keys("point", "scale");
    const evaluated = await debug.send("evaluate", {
      expression: "(scaled as number) + factor",
      frameId: frames[0].id,
    });
    expect(evaluated.result).to.equal("8");

    await debug.send("copyToGlobals", { srcVariableName: "scaled", dstVariableName: "kept", srcFrameId: frames[0].id });
    await debug.send("continue");
    expect((await cell.done()).result).to.equal("70");
    expect(await kernel().evaluate("kept")).to.equal("6");
  });

  it("steps by the user's lines, in, out and over an await, and not on into the next cell", async () => {
    await debug.breakAt(USE, 1);
    const cell = kernel().begin(USE);
    const visited = [(await debug.stopped()).where];
    for (const command of ["next", "stepIn", "next", "stepOut"]) visited.push(await debug.step(command));
    expect(visited).to.eql(["cell:1", "cell:2", "scale:4 < cell:2", "scale:5 < cell:2", "cell:2"]);
    expect([await debug.step("next"), await debug.step("next")]).to.eql(["cell:3", "cell:4"]);
    await debug.send("next");
    await cell.done();
    expect(await kernel().evaluate("scale(point, 1)")).to.equal("4");
  });

  it("stops in the catch of a failed await, and steps on past the try", async () => {
    const code = "try {\n  await Promise.reject(1);\n} catch {\n  Math.abs(1);\n}\nMath.abs(2);";
    await debug.breakAt(code, 4);
    const cell = kernel().begin(code);
    expect([(await debug.stopped()).where, await debug.step("next")]).to.eql(["cell:4", "cell:6"]);
    await debug.send("continue");
    await cell.done();
  });

  it("honours conditions, and forgets removed breakpoints", async () => {
    const code = "let total = 0;\nfor (let i = 0; i < 5; i++) {\n  total += i;\n}\ntotal";
    await debug.breakAt(code, { line: 3, condition: "i >= 3" });
    const cell = kernel().begin(code);
    const { frames } = await debug.stopped();
    expect((await debug.scope(frames[0].id, "Globals")).total.value).to.equal("3");
    await debug.breakAt(code);
    await debug.send("continue");
    expect((await cell.done()).result).to.equal("10");
  });

  it("stops at a debugger statement, and at a throw when asked to", async () => {
    await debug.send("setExceptionBreakpoints", { filters: ["raised"] });
    const cell = kernel().begin("debugger;\n\nthrow new RangeError('no')");
    expect((await debug.stopped()).where).to.equal("cell:1");
    await debug.send("continue");
    expect(await debug.stopped()).to.include({ reason: "exception", where: "cell:3", text: "RangeError: no" });
    await debug.send("continue");
    expect((await cell.done()).reply.ename).to.equal("RangeError");
  });

  it("steps into a local TypeScript file", async () => {
    const path = join(kernel().folder, "twice.ts");
    writeFileSync(path, "type N = number;\n\nexport function twice(n: N) {\n  return 2 * n;\n}\n");
    const code = "import { twice } from './twice.ts';\ntwice(4)";
    await debug.breakAt(code, 2);
    const cell = kernel().begin(code);
    await debug.stopped();
    await debug.send("stepIn");
    const { where, frames } = await debug.stopped();
    expect([where, frames[0].source.path]).to.eql(["twice:4 < cell:2", path]);
    await debug.send("continue");
    expect((await cell.done()).result).to.equal("8");
  });

  const LOOPS = [
    "while (true) turns++;",
    "for (let i = 0; ; i++) { turns++; turns += i % 2; }",
    "const turn = () => turns++; for (;;) turn();",
    "for (;;);",
  ];
  for (const loop of LOOPS) {
    it(`pauses ${loop} and an interrupt then ends it with no further turn`, async () => {
      // Which of V8's compilers has the loop depends on how long it has run.
      for (const wait of [0, 3, 10, 30]) {
        const cell = kernel().begin(`let turns = ${wait}; console.log("looping");\n${loop}`);
        await cell.until(() => cell.stdout);
        await sleep(wait);
        await debug.send("pause");
        const { reason, where } = await debug.stopped();
        expect([reason, where.split(" < ").at(-1)]).to.eql(["pause", "cell:2"]);
        const { result } = await debug.send("evaluate", { expression: "turns" });
        await kernel().interrupt();
        expect((await cell.done()).reply.ename).to.equal("Interrupted");
        expect(await kernel().evaluate("turns")).to.equal(result);
      }
    });
  }

  for (const command of ["continue", "stepOut"]) {
    it(`pauses and interrupts again after ${command}, in a loop that was hot before it attached`, async () => {
      await debug.send("disconnect");
      const cell = kernel().begin('console.log("looping");\nfor (let i = 0; ; ) i++;');
      await cell.until(() => cell.stdout);
      await sleep(100);
      await debug.attach();
      for (let round = 0; round < 2; round++) {
        expect(await debug.step("pause")).to.equal("cell:2");
        await debug.send(command);
        await sleep(50);
      }
      await kernel().interrupt();
      expect((await cell.done()).reply.ename).to.equal("Interrupted");
    });
  }

  const OCCUPATIONS = [
    "for (;;);",
    "for (;;) await 0;",
    "for (;;) debugger;",
    'require("child_process").execSync("sleep 100")',
  ];
  for (const code of OCCUPATIONS) {
    it(`interrupts ${code} while a pause is on its way, and can still stop afterwards`, async () => {
      for (const gap of [0, 1, 2, 5]) {
        const cell = kernel().begin(`console.log("started");\n${code}`);
        await cell.until(() => cell.stdout);
        const paused = debug.send("pause");
        await sleep(gap);
        await Promise.all([kernel().interrupt(), paused]);
        expect((await cell.done()).reply.ename).to.equal("Interrupted");
      }
      debug.forgetStops();
      const cell = kernel().begin("1;\ndebugger;");
      expect((await debug.stopped()).where).to.equal("cell:2");
      await debug.send("continue");
      await cell.done();
    });
  }

  it("ends a loop at its breakpoint, with no further turn", async () => {
    const cell = kernel().begin("let rounds = 0;\nwhile (true) if (++rounds === 3) debugger;");
    await debug.stopped();
    await kernel().interrupt();
    expect((await cell.done()).reply.ename).to.equal("Interrupted");
    expect(await kernel().evaluate("rounds")).to.equal("3");
  });

  it("still evaluates, and interrupts, after an interrupt has signalled a command", async () => {
    for (const code of ["!sleep 100", "while (true);"]) {
      const cell = kernel().begin(`console.log("started");\n${code}`);
      await cell.until(() => cell.stdout);
      await kernel().interrupt();
      expect((await cell.done()).reply.ename).to.equal("Interrupted");
      expect((await debug.send("evaluate", { expression: "1 + 1" })).result).to.equal("2");
    }
    expect(kernel().log).to.equal("");
  });

  it("lets a paused cell finish when it detaches", async () => {
    const cell = kernel().begin("debugger; 5");
    await debug.stopped();
    await debug.send("disconnect");
    expect((await cell.done()).result).to.equal("5");
  });

  it("lists and draws variables while nothing runs", async () => {
    await kernel().evaluate("const process = { [Symbol.for('Jupyter.display')]: () => ({ 'text/html': '<i>p</i>' }) }");
    const { variables } = await debug.send("inspectVariables");
    expect(variables.map(({ name }) => name)).to.include.members(["process", "scale"]);
    const { data } = await debug.send("richInspectVariables", { variableName: "process" });
    expect(data["text/html"]).to.equal("<i>p</i>");
  });

  it("lists a tensor's shape, dtype and values, by row", async () => {
    const cell = kernel().begin(`const few = tensor([[1, 2], [3, 4.5]]).mul(2), many = tensor.arange(1e6);
      const one = tensor(7), none = tensor.zeros([0, 2]);
      debugger;`);
    await debug.stopped();
    const under = async (variable, ...path) => {
      const { variables } = await debug.send("variables", { variablesReference: variable.variablesReference });
      if (path.length === 0) return Object.fromEntries(variables.map(({ name, value }) => [name, value]));
      return under(
        variables.find(({ name }) => name === path[0]),
        ...path.slice(1),
      );
    };
    const [few, many, one, none] = await Promise.all(
      ["few", "many", "one", "none"].map((expression) => debug.send("evaluate", { expression })),
    );
    expect(await under(few)).to.include({ shape: "[2, 2]", dtype: "float32", values: "[[2, 4], [6, 9]]" });
    expect(await under(few, "values", "1")).to.eql({ 0: "6", 1: "9" });
    expect(await under(many, "values")).to.include({ 99: "99", "…": "999,900 more" });
    expect([(await under(one)).values, (await under(none)).values]).to.eql(["7", "[]"]);
    await debug.send("continue");
    await cell.done();
  });

  it("answers a command that it cannot carry out with the reason", async () => {
    const reasonFor = (...request) => debug.send(...request).catch(({ message }) => message);
    expect(await reasonFor("next")).to.equal("Nothing is paused");
    expect(await reasonFor("fly")).to.include('no command "fly"');
    expect(await reasonFor("evaluate", { expression: "missing" })).to.equal("ReferenceError: missing is not defined");
  });
});

const SHADER = `%%metal
float half_of(float x) {
  float y = x / 2;
  return y;
}
kernel void halve(device float* out, constant uint& n, uint i [[thread_position_in_grid]]) {
  threadgroup float tile[4];
  float2 pair = float2(i, 7);
  if (i >= n)
    return;
  tile[i % 4] = half_of(pair.x);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  float total = 0;
  for (int k = 0; k < 2; k++) {
    total += tile[k];
  }
  out[i] = total;
}`;
const DISPATCH = `const sums = tensor.zeros([7]);
halve.dispatch({ out: sums, n: 7 }, { threads: 8, threadgroup: 4 });
sums.toArray().join()`;
const SUMS = "'0.5,0.5,0.5,0.5,4.5,4.5,4.5'";

describe("the debugger, in a shader", () => {
  const kernel = useKernel();
  let debug;
  before(async () => {
    debug = new DebugClient(kernel());
    await kernel().evaluate(SHADER);
  });
  beforeEach(() => debug.attach());
  afterEach(() => debug.send("disconnect"));
  const locals = async (frameId = 1) =>
    Object.fromEntries(Object.entries(await debug.scope(frameId, "Locals")).map(([name, { value }]) => [name, value]));

  it("stops at a breakpoint when the kernel is dispatched, and steps in, over and out, with each thread's variables", async () => {
    const path = await debug.breakAt(SHADER, 11);
    const cell = kernel().begin(DISPATCH);
    const { reason, where, frames } = await debug.stopped();
    expect([reason, where, frames[0].source.path]).to.eql(["breakpoint", "halve:11 < cell:2", path]);
    const pair = "(0, 7), (1, 7), (2, 7), (3, 7)";
    expect(await locals()).to.eql({
      "(running)": "threads 0–3",
      out: "out (7 elements, as before the dispatch)",
      n: "7",
      i: "0, 1, 2, 3",
      pair,
    });
    const byThread = await debug.variables((await debug.scope(1, "Locals")).pair.variablesReference);
    expect((await debug.variables(byThread["thread 2"].variablesReference))[0].value).to.equal("2");
    expect((await debug.send("evaluate", { expression: "pair.x * 2.0f + n", frameId: 1 })).result).to.equal(
      "[ 7, 9, 11, 13 ]",
    );
    expect((await debug.send("evaluate", { expression: "sums.size", frameId: 2 })).result).to.equal("7");

    expect(await debug.step("stepIn")).to.equal("half_of:3 < halve:11 < cell:2");
    expect(await debug.step("next")).to.equal("half_of:4 < halve:11 < cell:2");
    expect(await locals()).to.include({ y: "0, 0.5, 1, 1.5" });
    expect(await locals(2)).to.include({ pair });
    expect(await debug.step("stepOut")).to.equal("halve:12 < cell:2");
    expect(await locals()).to.include({ "tile[i % 4]": "0, 0.5, 1, 1.5" });
    const lines = [];
    for (let i = 0; i < 7; i++) lines.push(Number(/\d+/.exec(await debug.step("next"))));
    expect(lines).to.eql([13, 14, 15, 14, 15, 14, 17]);
    expect(await locals()).to.include({ total: "0.5", "tile (at the last barrier)": "(0, 0.5, 1, 1.5)" });
    expect(await debug.step("next")).to.equal("cell:3");
    await debug.send("continue");
    expect((await cell.done()).result).to.equal(SUMS);
  });

  it("continues to each round of a loop, and finds the threadgroup that reaches a line", async () => {
    await debug.breakAt(SHADER, 15);
    let cell = kernel().begin(DISPATCH);
    await debug.stopped();
    expect([(await locals()).k, await debug.step("continue"), (await locals()).k]).to.eql([
      "0",
      "halve:15 < cell:2",
      "1",
    ]);
    await debug.breakAt(SHADER, 10);
    await debug.send("continue");
    expect((await cell.done()).result).to.equal(SUMS);

    cell = kernel().begin(DISPATCH);
    expect([(await debug.stopped()).where, (await locals())["(running)"]]).to.eql(["halve:10 < cell:2", "thread 7"]);
    await debug.send("continue");
    await cell.done();
  });

  it("follows the threads in which a condition holds", async () => {
    await debug.breakAt(SHADER, { line: 8, condition: "i == 5" });
    const cell = kernel().begin(DISPATCH);
    await debug.stopped();
    expect([await debug.step("next"), await debug.step("next")]).to.eql(["halve:9 < cell:2", "halve:11 < cell:2"]);
    expect(await locals()).to.include({ "(running)": "thread 5", pair: "(5, 7)" });
    await debug.send("continue");
    expect((await cell.done()).result).to.equal(SUMS);
  });

  it("steps into a dispatch, and over one, from a cell", async () => {
    await debug.breakAt(DISPATCH, 2);
    for (const [command, where] of [
      ["stepIn", "halve:7 < cell:2"],
      ["next", "cell:3"],
    ]) {
      const cell = kernel().begin(DISPATCH);
      await debug.stopped();
      expect(await debug.step(command)).to.equal(where);
      await debug.send("continue");
      expect((await cell.done()).result).to.equal(SUMS);
    }
  });

  it("stops in a command buffer's dispatch and in a compiled function's, with the data that they will see", async () => {
    await debug.breakAt(SHADER, 9);
    const grid = "{ threads: 4 }";
    for (const code of [
      `const commands = metal.device.queue().commandBuffer(); const limit = metal.device.buffer(4);
       commands.dispatch(halve, { out: tensor.zeros([4]), n: limit }, ${grid});
       limit.write(new Uint32Array([3])); commands.commit();`,
      `tensor.compile((x) => { const out = tensor.zeros([4]); halve.dispatch({ out, n: x.add(1) }, ${grid}); return out; })
         (tensor([2], { dtype: "uint32" })).toArray()`,
    ]) {
      const cell = kernel().begin(code);
      await debug.stopped();
      expect(await locals()).to.include({ n: "3" });
      await debug.send("continue");
      expect((await cell.done()).reply.status).to.equal("ok");
    }
  });

  it("reads through a pointer, but not where the kernel may have written", async () => {
    const shader = `%%metal
      kernel void shift(device const float2* a, device float* out, uint i [[thread_position_in_grid]]) {
        device const float2* mine = a + i;
        out[i] = mine[1].y;
      }`;
    await debug.breakAt(shader, 4);
    await kernel().evaluate(shader);
    const cell = kernel().begin(`const pairs = metal.device.buffer(new Float32Array([1, 2, 3, 4, 5, 6, 7, 8]));
      shift.dispatch({ a: pairs.at(8), out: tensor.zeros([2]) }, { threads: 2 })`);
    await debug.stopped();
    const evaluate = (expression) =>
      debug.send("evaluate", { expression, frameId: 1 }).then(({ result }) => result, String);
    expect(await evaluate("mine[1].y")).to.equal("[ 6, 8 ]");
    expect(await evaluate("mine[2]")).to.include('Index 2 is out of bounds of "a"');
    expect(await evaluate("out[i]")).to.include("since the kernel may write to it");
    const { a } = await debug.scope(1, "Locals");
    expect(Object.values(await debug.variables(a.variablesReference)).map(({ value }) => value)).to.eql([
      "(3, 4)",
      "(5, 6)",
      "(7, 8)",
    ]);
    await debug.send("continue");
    await cell.done();
  });

  it("stops at a fault, and lets an interrupt end the cell before the dispatch", async () => {
    await debug.breakAt(SHADER, 13);
    const cell = kernel().begin("const few = tensor.zeros([2]); halve.dispatch({ out: few, n: 4 }, { threads: 4 });");
    await debug.stopped();
    await debug.send("continue");
    const { reason, text, where } = await debug.stopped();
    expect([reason, where]).to.eql(["exception", "halve:17 < cell:1"]);
    expect(text).to.match(/^Thread 2 accessed index 2 of "out"/);
    await kernel().interrupt();
    await cell.done();
    expect(await kernel().evaluate("few.toArray().join()")).to.equal("'0,0'");
  });
});

describe("kernel.debug in a cell", () => {
  const kernel = useKernel();

  it("shows a long run's steps without reading their 400 million values", async function () {
    this.timeout(20_000);
    await kernel().evaluate("%%metal\nkernel void spin() { float a[200] = {}; for (;;); }");
    expect(await kernel().evaluate("spin.debug({}, { threads: 256 }).steps")).to.include("8092 more items");
  });
});
