import { expect } from "chai";
import { FreeRanges } from "#kernel/base/free-ranges.js";

describe("free ranges", () => {
  it("give the lowest run that fits, among many gaps", () => {
    let seed = 1;
    const random = (count) => (seed = (seed * 48271) % 2147483647) % count;
    const [free, bytes, taken] = [new FreeRanges({ start: 0, end: 2000 }), Buffer.alloc(2000), []];
    for (let turn = 0; turn < 5000; turn++) {
      if (taken.length > 0 && random(9) < 4) {
        const [[start, size]] = taken.splice(random(taken.length), 1);
        free.give(start, size);
        bytes.fill(0, start, start + size);
        continue;
      }
      const size = 1 + random(random(4) === 0 ? 40 : 4);
      const start = bytes.indexOf(Buffer.alloc(size));
      expect(free.take(size) ?? -1).to.equal(start);
      if (start < 0) continue;
      taken.push([start, size]);
      bytes.fill(1, start, start + size);
    }
  });
});
