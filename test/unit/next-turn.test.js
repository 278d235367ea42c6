import { execFileSync } from "node:child_process";
import { expect } from "chai";

// Nearly all of the loop's time is spent in scheduling, so that is where most interrupts land.
const PROGRAM = `
  import { runInNewContext } from "node:vm";
  import { atNextTurn, runWaitingWork } from "#kernel/base/next-turn.js";
  const endless = () => { for (;;) { atNextTurn(() => {}); runWaitingWork(); } };
  for (let round = 0; round < 150; round++) {
    try { runInNewContext("endless()", { endless }, { timeout: 1 }); } catch {}
    await new Promise((resolve) => setTimeout(resolve));
  }
  atNextTurn(() => console.log("ran"));
  setTimeout(() => {}, 20);`;

describe("work for the next turn", () => {
  it("still runs, and lets the process end, after interrupts while it was being scheduled", () => {
    const options = { encoding: "utf8", timeout: 10_000 };
    expect(execFileSync(process.execPath, ["--input-type=module", "-e", PROGRAM], options)).to.equal("ran\n");
  });
});
