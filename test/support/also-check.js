// Loaded before a suite of correct shaders, this runs the checker on each dispatch first, and fails on any finding.
import { inspect } from "node:util";
import "metalbook";
import { Kernel } from "#kernel/device/kernel.js";

const { dispatch } = Kernel.prototype;
let count = 0;

Kernel.prototype.dispatch = function (args, grid) {
  const result = this.check(args, grid);
  if (!result.ok) throw new Error(inspect(result));
  count++;
  dispatch.call(this, args, grid);
};
process.on("exit", () => console.log(`The checker passed ${count} dispatches`));
