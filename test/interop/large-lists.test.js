import { execFileSync } from "node:child_process";
import { expect } from "chai";
import { ROOT } from "../support/manual.js";

const PROGRAM = `
import { tensor } from "metalbook";
tensor([1]).item();
const rows = Array.from({ length: 50_000 }, (_, row) => new Uint8Array(3072).fill(row));
const before = process.memoryUsage.rss();
const images = tensor(rows);
const grown = process.resourceUsage().maxRSS * 1024 - before;
console.log(JSON.stringify({ dtype: images.dtype, last: images.slice(-1, -1).item(), share: grown / images.size }));`;

describe("a data set in typed arrays", () => {
  it("becomes a tensor in about its own size of memory", () => {
    const options = { cwd: ROOT, env: { ...process.env, METALBOOK_DEVICE: "cpu" } };
    const { share, ...made } = JSON.parse(
      execFileSync(process.execPath, ["--input-type=module", "-e", PROGRAM], options),
    );
    expect(made).to.deep.equal({ dtype: "uint8", last: 49_999 % 256 });
    expect(share).to.be.below(1.3);
  });
});
