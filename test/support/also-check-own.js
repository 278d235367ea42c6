// Loaded before a suite, this runs the checker on the first dispatch of each of our own shaders that has a barrier.
// Those are safe to run twice, so they need no copies of their arguments.
import "metalbook";
import { resolveDevice } from "#kernel/device/metal.js";
import { locate } from "#kernel/msl/shader-error.js";

const cpu = Object.getPrototypeOf(resolveDevice("cpu").driver);
const { compile, dispatch } = cpu;
const unchecked = new WeakMap();
let count = 0;

cpu.compile = function (source) {
  const pipeline = compile.call(this, source);
  if (source.library.builtIn && source.kernel.uses.has("threadgroup_barrier")) unchecked.set(pipeline, source);
  return pipeline;
};

cpu.dispatch = function (pipeline, bindings, grid) {
  const source = unchecked.get(pipeline);
  if (unchecked.delete(pipeline)) {
    // Only a user's threadgroup variables are watched.
    const { kernel, layout, constants } = source;
    const asUsers = { kernel, layout, constants, library: { ...source.library, builtIn: false } };
    this.wait();
    const elementSizes = bindings.buffers.map(() => 4);
    const steps = this.observe({ source: asUsers, bindings, grid, elementSizes, mostTraced: 0, inBackground: false });
    // Only in the background does it take more than one step.
    const [problem] = steps.next().value.problems;
    const lines = [problem?.touch, problem?.other].flatMap((touch) => (touch?.token ? locate(touch.token).source : []));
    if (problem) throw new Error([`The checker found ${problem.kind} in ${source.kernel.name}:`, ...lines].join("\n"));
    count++;
  }
  dispatch.call(this, pipeline, bindings, grid);
};
process.on("exit", () => console.log(`The checker passed ${count} of our shaders`));
