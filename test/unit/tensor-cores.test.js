import { execFileSync } from "node:child_process";
import { expect } from "chai";

const PROGRAM = `
import { createHash } from "node:crypto";
import { nn, sampling, tensor } from "metalbook";
tensor.seed(1);
const [x, w] = [tensor.randn([1, 70, 40, 40]), tensor.randn([130, 70, 3, 3])];
const rows = x.reshape([70, -1]);
const results = [nn.conv2d(x, w), rows.transpose().matmul(rows), nn.attention(x, x, x), x.sum(), sampling.sample(x.flatten())];
console.log(results.map((t) => createHash("sha1").update(t.data()).digest("hex")).join());`;

describe("the cpu device", () => {
  it("gives the same bits with any number of threads", () => {
    const [alone, shared] = ["1", "7"].map((METALBOOK_THREADS) =>
      execFileSync(process.execPath, ["--input-type=module", "-e", PROGRAM], {
        encoding: "utf8",
        env: { ...process.env, METALBOOK_THREADS, METALBOOK_DEVICE: "cpu" },
      }),
    );
    expect(alone.split(",")).to.have.length(5);
    expect(shared).to.equal(alone);
  });
});
