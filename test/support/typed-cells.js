// Cells for the type checker. Each list of cells is a notebook of its own, after `SETUP`.

export const SETUP = `const x = tensor.randn([4, 2]), y = tensor([0, 1, 1, 0], { dtype: "int32" });
const model = new nn.Sequential(new nn.Linear(2, 8), nn.relu, new nn.Linear(8, 2));
const optimizer = new nn.Adam(model);`;

/** Each runs correctly. */
export const RIGHT = {
  "nested arrays": [
    `x.toArray().map((row) => row.map((v) => v.toFixed(2)).join(" ")); x.toArray().length; x.toArray()[0][1] + 1;
    for (const row of x.toArray()) row.length;
    const [[a, b]] = x.toArray(), rows: number[][] = x.toArray(), cast = y.toArray() as number[];
    Math.max(...y.toArray()); x.sum().toArray().toFixed(2); tensor(x.toArray()); display.plot(y.toArray());
    y.toArray().reduce((sum, v) => sum + v, 0); x.toArray().flat(); y.toArray().includes(1); new Set(y.toArray());
    y.eq(1).any().item() === true; x.gather(y.toArray())`,
  ],
  gradients: [
    `tensor.grad((x) => x.square().sum())(x).sum();
    const { w, b } = tensor.grad(({ w, b }, input) => input.matmul(w).add(b).sum())({ w: tensor.ones([2]), b: tensor(0) }, x);
    const [loss, gradients] = tensor.valueAndGrad((m, x, y) => nn.crossEntropy(m.forward(x), y))(model, x, y);
    optimizer.step(gradients); loss.item().toFixed(3); gradients["0.weight"].norm(); w.add(b);
    const [[first, logits], [dx]] = tensor.valueAndGrad(([x]) => [x.sum(), x])([x]); first.item(); logits.shape; dx.shape;
    tensor.grad(tensor.grad((x) => x.sin()))(tensor(1)).item();
    tensor.grad((scale, x) => x.mul(scale).sum(), { argument: 1 })(2, x).shape;
    tensor.grad(() => model.forward(x).sum())(model.parameters());
    const withLogits = (m) => { const out = m.forward(x); return [out.sum(), out] };
    tensor.valueAndGrad(withLogits)(model)[0][1].shape;
    tensor.compile((a, b) => a.add(b))(x, 1).shape;
    tensor.customGrad((x) => x.exp(), (g, out, x) => [g.mul(out)])(x).sum();
    tensor.compile((a) => [a.sum(), a.max()])(x)[0].item()`,
  ],
  "values that start empty": [
    `const history = { train: [], test: [] }; let best = { w: null, loss: Infinity }; const counts = {}, buckets = [[], []];
    const seen = new Set(), byName = new Map(); let last = null, state = undefined; const queue = [];`,
    `history.train.push(1, 2); history.test.push(...history.train); history.train.map((v) => v.toFixed(1)); display.plot(history);
    best = { w: x, loss: 0 }; best.w = x; best.w.add(1).shape; x.add(best.w); buckets[0].push([1, 2]);
    for (const [p, q] of buckets[0]) p + q;
    counts.a = 1; counts["b"] = (counts["b"] ?? 0) + 1; counts.a++;
    Object.entries(counts).sort((p, q) => q[1] - p[1]); Math.max(...Object.values(counts)); display.plot(counts);
    seen.add(1); [...seen].map((v) => v * 2); tensor([...seen]); byName.set("a", x).get("a").shape;
    last = x; state = { step: 1 }; queue.push(x);`,
    `last.shape; state.step; tensor.stack(queue); history.train.at(-1).toFixed(1); history.train[0] + 1; tensor(history.train);
    const groups = ["a", "b"].reduce((all, key) => { (all[key] ??= []).push(key); return all }, {}); groups.a.length;
    [1, 2].reduce((list, v) => [...list, v], []).length; [[1], [2]].reduce((list, v) => list.concat(v), []);
    function collect(into = [], options = {}) { into.push(options.value); return into } collect([1], { value: 2 });
    const { rate = 1 } = {}; await new Promise((resolve) => setTimeout(() => resolve(), 1));
    (await new Promise((resolve) => resolve(2))).toFixed(); Object.values(JSON.parse("{}")).map((v) => v.size)`,
  ],
  "objects that grow": [
    `const config = { lr: 0.1 }; config.steps = 10; const run = { a: 1 }; run.b = 2; model.note = "mine"`,
    `config.steps * 2; model.note.length; delete config.lr; globalThis.shared = 1; const error = new Error(); error.code = 1`,
  ],
  "variables that change their kind": [
    `let data = [[1, 2]]; data = tensor(data); data.sum(); let total = 0; for (const t of x.split(2)) total = t.sum().add(total);
    let stepper = new nn.SGD(model), list = [1]`,
    `total.item(); stepper = new nn.Adam(model); stepper.betas; list = tensor(list); list.mean()`,
  ],
  "strings in variables": [
    `for (const d of ["float32", "float16"]) { x.astype(d); tensor.zeros([2], { dtype: d }); new nn.Linear(1, 1, { dtype: d }); tensor.arange(3, { dtype: d }) }
    let device = "cpu"; x.to(device); const options = { dtype: "float16", device }; tensor.ones([1], options); tensor.ones([1], { ...options });
    const dtype = options.dtype; tensor.ones([1], { dtype });
    for (const activation of ["relu", "gelu"]) { new nn.FeedForward(2, 4, { activation }); nn[activation](x) }
    ["mean", "sum"].map((reduction) => nn.mseLoss(x, x, { reduction }));
    for (const kind of ["line", "scatter"]) display.plot([1, 2], { kind });
    const settings = { mode: "bilinear", size: [4, 4] }; nn.interpolate(tensor.ones([1, 1, 2, 2]), settings);
    const messages = [{ role: "user", content: "Hi" }]; let encoding = "hex"; Buffer.from("a").toString(encoding);
    type Speed = "fast" | "slow"; const go = (speed: Speed) => speed; for (const speed of ["fast", "slow"]) go(speed);
    function half(dtype = "float16") { return x.astype(dtype) }`,
  ],
  "arrays as tuples": [
    `const range = [0, 2], betas = [0.9, 0.99], widths = [[1, 1], [0, 0]], axes = [0, 1];
    x.slice(range); x.pad(widths); new nn.Adam(model, { betas }); x.swapAxes(...axes); tensor.histogram(x, { range });
    tensor.fft.fft2(x, { axes }); new Map([["a", 1]].map(([k, v]) => [k, v])); const pairs = [["a", 1]]; new Map(pairs);
    for (const [name, t] of [["x", x], ["y", y]]) { name.toUpperCase(); t.sum(); x.sum().add(t); tensor.stack([t, t]) }
    for (const [name, lr] of [["slow", 0.1], ["fast", 1]]) { new nn.SGD(model, { lr }); lr * 2; lr + 1; lr > 0; -lr; name.padEnd(8) }
    for (const [name, f] of [["relu", nn.relu]]) f(x);
    for (const [name, Optimizer] of [["sgd", nn.SGD], ["adam", nn.Adam]]) new Optimizer(model, { lr: 0.1 });
    for (const Optimizer of [nn.SGD, nn.Adam]) new Optimizer(model, { lr: 0.1 });
    const shape = x.shape; tensor.zeros(shape); [...shape].reverse(); const size = (s: number[]) => s.length; size(x.shape);
    const [rows, columns] = x.shape; x.reshape(...x.shape); x.shape.at(-1) * 2`,
  ],
  layers: [
    `class Net extends nn.Module {
      constructor(width) { super(); this.fc1 = new nn.Linear(2, width); this.fc2 = new nn.Linear(width, 2); this.blocks = [] }
      forward(x) { return this.fc2.forward(this.fc1.forward(x).relu()) }
    }
    class Deep extends nn.Module {
      layers = []; cache = null; buffers = ["mean"]; mean = tensor(0);
      constructor() { super(); for (let i = 0; i < 2; i++) this.layers.push(new nn.Linear(2, 2)) }
      forward(x, scale = 1) { for (const layer of this.layers) x = layer.forward(x); return x.mul(scale) }
    }
    class Shifted extends nn.Linear {
      constructor({ width }) { super(2, width); Object.assign(this, { width }) }
      forward(x, shift) { return super.forward(x).add(shift * this.width) }
    }
    class Both extends nn.Module { forward(x) { return [x, x.sum()] } }
    new Shifted({ width: 2 }).forward(x, 1); new nn.Sequential(new Both());
    const net = new Net(4); new Deep().forward(x)`,
    `net.fc1.weight.shape; model[0].weight.shape; model[2].parameters(); model[0].weight = model[0].weight.mul(2);
    const predict = (m: nn.Module, input: Tensor) => m.forward(input).argmax(-1); predict(net, x);
    const layer: nn.Linear = new nn.Linear(2, 2), other: nn.Adam = optimizer, layers: Module[] = [layer];
    const steps = [new nn.Linear(2, 2)]; new nn.Sequential(...steps, nn.tanh, (t) => t.mul(2)).forward(x);
    for (const [name, p] of Object.entries(net.parameters())) p.size; for (const p of net.parameters()) p.shape;
    optimizer.lr *= 0.5; optimizer.lr = nn.cosineSchedule({ peak: 1, steps: 9 }); layer.bias.add(1); net.eval().forward(x);
    const [output, [h, c]] = new nn.LSTM(2, 3).forward(x); const carried = [h, c]; new nn.LSTM(2, 3).forward(x, carried);
    const { activations } = nn.inspect(net, () => net.forward(x), { edit: { fc1: (t) => t.mul(0) } }); activations.fc1.shape;
    optimizer.step(nn.clipGradNorm(tensor.grad((m) => m.forward(x).sum())(model), 1));
    let p = { w: tensor(1) }; p = new nn.SGD(p).step({ w: tensor(1) }); model.forward([[1, 2]])`,
  ],
  files: [
    `const path = "weights.safetensors", file = "x" + ".npy"; await tensor.save(path, model.state()); await tensor.save(file, x);
    const name = String(path), loaded = await tensor.load(name); model.load(loaded); loaded["0.weight"].shape;
    (await tensor.load(file)).mean(); x.add(await tensor.load(file)); Object.entries(loaded).map(([key, t]) => t.shape);
    await tensor.save("both.npz", { x, y }); const both = String("both.npz"), { x: again } = await tensor.load(both); again.shape;
    await nn.saveCheckpoint(name, { model, step: 1 }); const { step } = await nn.loadCheckpoint(name, { model }); step + 1;
    await coreml.export(model, "Net.mlpackage", { inputs: { x }, outputs: ["out"] });
    const exported = await coreml.load("Net.mlpackage"); exported.predict({ x }).out.toArray()[0]; exported.description.inputs[0].shape[0]`,
  ],
  "models and sampling": [
    `const gpt = models.fromConfig({ model_type: "gpt2", n_layer: 1, n_head: 1, n_embd: 8, vocab_size: 16 });
    gpt.config.n_layer + 1; gpt.transformer.h[0]; gpt.forward([1, 2], { mask: [1, 1] }).slice(0, -1);
    for (const order of ["temperature-first"]) sampling.distribution([1, 2], { order }).probabilities.map((p) => p.toFixed(2));
    const ids = [1]; ids.push(sampling.sample(tensor([1, 2])).item());
    const asked = { prompt: ids, maxTokens: 2 }, out = await gpt.generate(asked); out.tokenIds.length; tensor(out.tokenIds);
    ids.push(...out.tokenIds); (await gpt.generate({ prompts: [ids], maxTokens: 1 }))[0].text`,
  ],
  shaders: [
    `%%metal
    kernel void twice(device float* a, uint i [[thread_position_in_grid]]) { a[i] *= 2; }`,
    `const a = metal.device.buffer(new Float32Array(8)), grid = { threads: [8], threadgroup: 4 };
    twice.dispatch({ a }, grid); a.read(Float32Array)[0].toFixed(); twice.check([a], grid).findings.map((f) => f.line);
    for (const name of ["cpu"]) metal.use(name); twice.debug({ a }, grid).steps[0].values.i[0] + 1;
    const described = { width: 2, height: 2, format: "rgba8Unorm" }; metal.device.texture(described).read()[0];
    try { metal.compile("kernel") } catch (error) { error.diagnostics[0].location.line }
    puzzles.twice.definition.title; for (const [name, puzzle] of Object.entries(puzzles)) puzzle.definition?.title;
    import { tensor as imported, type Kernel } from "metalbook"; const held: Kernel = twice; imported([1]).sum()`,
  ],
  "plots and experiments": [
    `const rows = [{ lr: 0.1, loss: 2 }], logged = []; logged.push({ lr: 1, loss: 1 }); const options = { x: "lr", y: "loss", kind: "scatter" };
    display.plot(rows, options); display.plot(logged, options).update(rows); const xRange = [0, 1]; display.plot([1, 2], { xRange });
    display.plot([1, 2], { x: [new Date(0), new Date(9)], error: 0.1 }); display.heatmap(x, { rowLabels: [..."abcd"] });
    experiment.record("loss", x.sum()); experiment.record("all", { rows });
    for (const run of await experiment.collect([])) run.path.length + run.loss * 2`,
  ],
  "plain JavaScript": [
    `const started = new Date(); new Date() - started; let hits = 0; hits += 1 > 0; [2, 1].filter((v) => v % 2).sort((p, q) => (p > q) - (p < q));
    function log(label, value) { return label } log("alone"); const scale = (v, by) => v * (by ?? 1); scale(1);
    const handle = display("a"); handle.update("b"); display([{ a: 1 }]); display.heatmap(x.toArray());
    const rows = [{ a: 1 }, { a: 2, b: 3 }]; rows.map((row) => row.b * 2); const [head, ...lines] = "a\\n1".split("\\n");
    for (const i in [1, 2]) [1, 2][i]; Array(3).fill().map((_, i) => i); isNaN("a"); parseInt(1.5); parseFloat(2);
    const results = [{ lr: 1 }]; results[0].loss = 2; results.map((r) => r.loss); Array.from({ length: 2 }, () => []).forEach((l) => l.push(1))`,
  ],
};

/** Mistakes, each with a part of its warning. */
export const WRONG = [
  ["x.sumAll()", "'sumAll' does not exist"],
  ["x.shap", "Did you mean 'shape'"],
  ["x.shape()", "not callable"],
  ["x.sum.item()", "'item' does not exist"],
  ["x + 1", "Operator '+'"],
  ["x * 2", "arithmetic operation"],
  ["x.sum() > 0", "Operator '>'"],
  ["x.add()", "Expected 1 arguments"],
  ["x.exp(2)", "Expected 0 arguments"],
  ["x.add('1')", "not assignable"],
  ["x.reshape('8')", "No overload"],
  ["x.sum(0, { keepdims: true })", "'keepdims' does not exist"],
  ["x.sum({ axis: 0 })", "'axis' does not exist"],
  ["x.astype('flaot32')", "flaot32"],
  ["const dtype = 'flaot32'; x.astype(dtype)", "flaot32"],
  ["tensor.zeros([2], { dtype: 'float' })", '"float"'],
  ["tensor.arange(3, { dtype: 'float' })", "No overload"],
  ["tensor.zeros(2, 3)", "TS2559"],
  ["tensor.zeros(['2'])", "'string' is not assignable"],
  ["for (const axis of ['0']) x.softmax(axis)", "'string' is not assignable"],
  ["const options = { dtype: 32 }; tensor.zeros([2], options)", "'dtype' are incompatible"],
  ["x.toArray().shape", "'shape' does not exist"],
  ["x.sum().item().length", "'length' does not exist"],
  ["x.dtype = 'int32'", "read-only"],
  ["tensor.grad((x: Tensor) => x.sum().item())", "'number' is not assignable"],
  ["tensor.grad((x) => x.sum())(x).summ()", "'summ' does not exist"],
  ["nn.Linear(2, 2)", "include 'new'"],
  ["new nn.Linear(2)", "Expected 2-3 arguments"],
  ["new nn.Liner(2, 2)", "Did you mean 'Linear'"],
  ["new nn.Linear('2', 2)", "'string' is not assignable"],
  ["model(x)", "not callable"],
  ["new nn.Adam(model, { learningRate: 1 })", "'learningRate' does not exist"],
  ["new nn.Adam(model, { lr: '1' })", "'string' is not assignable"],
  ["new nn.Adam(model, { betas: [0.9] })", "TS2322"],
  ["optimizer.step()", "Expected 1 arguments"],
  ["optimizer.learningRate = 1", "'learningRate' does not exist"],
  ["x.requiresGrad = true", "'requiresGrad' does not exist"],
  ["for (const [name, t] of [['x', x]]) t.summ()", "'summ' does not exist"],
  ["model.trainng = false", "Did you mean 'training'"],
  ["class Net extends nn.Module {}", "abstract member forward"],
  ["class Own extends nn.Module { head = new nn.Linear(1, 1); forward(x) { return this.haed.forward(x) } }", "'haed'"],
  ["tensor.load('x.npy').shape", "Promise"],
  ["x.add(tensor.load('x.npy'))", "Promise"],
  ["(await models.load('m')).generate({ prompt: 'a', max_tokens: 1 })", "max_tokens"],
  ["(await coreml.load('m')).predikt({})", "'predikt'"],
  ["sampling.sample(x, { top_k: 1 })", "top_k"],
  ["metal.compile('').kernel('k').dispatch({ x })", "Expected 2 arguments"],
  ["metal.compile('').kernel('k').dispatch({ x }, {})", "TS2345"],
  ["display.plot([1], { kind: 'pie' })", '"pie"'],
  ["import { tensor } from 'metalbook'; tensor.zeros()", "Expected 1-2 arguments"],
  ["const config = { lr: 0.1 }; config.rate", "'rate' does not exist"],
  ["let count = 1; count = 'a'", "'string' is not assignable"],
  ["let sum: number = 0; sum = x.sum()", "'Tensor' is not assignable"],
  ["let held = x; held = tensor.load('x.npy')", "Promise"],
  ["const n: number = 'a'", "'string' is not assignable"],
  ["const list: number[] = []; list.push('a')", "'string' is not assignable"],
  ["const history = { train: [] }; history.train.append(1)", "'append' does not exist"],
  ["interface Point { x: number; y: number }; const p: Point = { x: 1 }", "'y' is missing"],
  ["const f = (a: number, b: number): string => a + b", "'number' is not assignable"],
  ["const f = (a: number, b: number) => a + b; f(1)", "Expected 2 arguments"],
  ["const t: Tensr = x", "Tensr"],
];
