// Loaded into a parallel run, where root hooks run once for each file, this notes how long each took.
import { appendFileSync } from "node:fs";
import { relative } from "node:path";

const TIMES = new URL("../../build/test-times.txt", import.meta.url);
let start;

export const mochaHooks = {
  beforeAll() {
    start = performance.now();
  },
  afterAll() {
    const seconds = ((performance.now() - start) / 1000).toFixed(0);
    appendFileSync(TIMES, `${seconds.padStart(5)} s  ${relative(".", this.test.parent.suites[0].file)}\n`);
  },
};
