import { expect } from "chai";
import { Outbox } from "#kernel/jupyter/protocol/outbox.js";
import { MOST_TEXT_CHARACTERS, Pace } from "#kernel/jupyter/protocol/pace.js";
import { useKernel } from "../support/kernel-client.js";
import { shownBy } from "../support/output-area.js";

/** Jupyter Server's defaults, over its window of 3 seconds. */
const [MOST_MESSAGES, MOST_BYTES] = [3000, 3_000_000];
const lines = (count, line = String) => Array.from({ length: count }, (_, i) => line(i));

describe("a flood of output", () => {
  const kernel = useKernel();

  /** Few enough messages that the server would pass them however fast they came. */
  async function expectShown(code, expected) {
    const { messages } = await kernel().execute(`${code}\nconsole.log("end")`);
    expect(shownBy(messages)).to.eql([...expected, "end"]);
    expect(messages.length).to.be.below(MOST_MESSAGES);
  }

  it("ends with the last update, and what was printed after it", () =>
    expectShown("const h = display(-1); for (let i = 0; i < 8000; i++) h.update(i)", ["7999"]));

  it("keeps the last update of each of many displays, and all the text between", () =>
    expectShown(
      `const all = Array.from({ length: 300 }, () => display(-1));
      for (let i = 0; i < 9000; i++) { all[i % 300].update(i); console.log(i) }`,
      [...lines(300, (i) => String(8700 + i)), ...lines(9000)],
    ));

  it("ends with the last frame of an animation", () =>
    expectShown(
      `for (let i = 0; i < 3000; i++) { display.clear({ wait: true }); display(0).update(i); console.log(-i) }`,
      ["2999", "-2999"],
    ));

  it("shows a loop that never yields, and lets it be interrupted", async () => {
    const cell = kernel().begin("for (let i = 0; ; i++) { display.clear(); display(i) }");
    await cell.until(() => Number(cell.ofType("display_data").at(-1)?.data["text/plain"]) > 5000);
    await kernel().interrupt();
    expect((await cell.done()).reply.ename).to.equal("Interrupted");
  });

  it("queues little more once it is interrupted", async () => {
    const cell = kernel().begin("for (;;) { console.log(1); console.error(2) }");
    await cell.until(() => cell.messages.length > 1000);
    await kernel().interrupt();
    expect((await cell.done()).messages.length).to.be.below(MOST_MESSAGES);
  });

  it("drops no frame that is still on show, or that a widget may have taken", () => {
    const left = (...types) => {
      const outbox = new Outbox(() => {});
      for (const type of types) outbox.add({ message: { type, parent: "{}", content: "" }, owed: 0 });
      let count = 0;
      for (; outbox.first; count++) outbox.remove(outbox.first);
      expect(outbox.weight).to.equal(0);
      return count;
    };
    expect(left("clear_output", "stream", "clear_output", "stream")).to.equal(2);
    expect(left("clear_output", "stream", "clear_output", "status")).to.equal(4);
    expect(left("clear_output", "stream", "comm_msg", "clear_output", "stream")).to.equal(5);
  });

  for (const [what, type, content] of [
    ["displays", "display_data", "{}"],
    ["comm messages", "comm_msg", "{}"],
    ["short texts", "stream", "a"],
    ["long texts", "stream", JSON.stringify("\0".repeat(MOST_TEXT_CHARACTERS))],
    ["wide characters", "stream", "語".repeat(5000)],
  ]) {
    it(`keeps ${what} under the server's limits, and not far under`, () => {
      const pace = new Pace();
      const times = [];
      for (let now = 0; now < 10_000;) {
        const wait = pace.admit({ type, parent: "{}", content }, now);
        if (wait) now += Math.ceil(wait);
        else times.push(now);
      }
      const most = Math.max(...times.map((start, i) => times.findLastIndex((time) => time < start + 3000) - i + 1));
      const share = Math.max(most / MOST_MESSAGES, (most * (Buffer.byteLength(content) + 300)) / MOST_BYTES);
      expect(share).to.be.within(0.7, 0.95);
    });
  }
});
