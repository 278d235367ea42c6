// Loaded before a suite of correct shaders, this runs the checker on each dispatch first, and fails on any finding.
import { inspect } from "node:util";
import "metalbook";
import { Kernel } from "#kernel/device/kernel.js";

const { dispatch } = Kernel.prototype;
// Two tests pin down what a dispatch does with these mistakes.
const DELIBERATE = /one \/ zero \+ one % zero|image\.read\(at \+ 5\)/;
let count = 0;

Kernel.prototype.dispatch = function (args, grid) {
  const result = this.check(args, grid);
  if (result.findings.some(({ location }) => !DELIBERATE.test(location?.source))) throw new Error(inspect(result));
  count++;
  dispatch.call(this, args, grid);
};
process.on("exit", () => console.log(`The checker passed ${count} dispatches`));
