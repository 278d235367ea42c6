import { expect } from "chai";
import { Request } from "zeromq";
import { useKernel } from "../support/kernel-client.js";

describe("the protocol", () => {
  const kernel = useKernel({ transport: "tcp" });
  const typesOf = ({ messages }) => messages.map(({ header, content }) => content.execution_state ?? header.msg_type);

  it("welcomes a subscriber, and describes itself on shell and control", async () => {
    const welcome = kernel().unsolicited.find(({ header }) => header.msg_type === "iopub_welcome");
    expect([welcome.content, welcome.parent_header]).to.eql([{ subscription: "" }, {}]);
    for (const channel of ["shell", "control"]) {
      const info = await kernel().request("kernel_info_request", {}, channel);
      expect(info).to.deep.include({ status: "ok", implementation: "metalbook", supported_features: ["debugger"] });
      expect(info.language_info).to.include({ name: "typescript", file_extension: ".ts" });
    }
  });

  it("brackets an execution with busy and idle, and counts it", async () => {
    const [first, second] = [await kernel().execute("1 + 1"), await kernel().execute("")];
    expect(typesOf(first)).to.eql(["busy", "execute_input", "execute_result", "idle"]);
    expect(first.replyMessage.parent_header).to.eql(first.request.header);
    expect(second.reply.execution_count).to.equal(first.reply.execution_count + 1);
  });

  it("answers heartbeats and control while a cell is busy", async () => {
    const cell = kernel().begin("console.log(0); while (true);");
    await cell.until(() => cell.stdout);
    const heart = new Request({ linger: 0 });
    heart.connect(kernel().address("hb"));
    await heart.send("ping");
    expect(String(await heart.receive())).to.equal("ping");
    heart.close();
    expect((await kernel().request("kernel_info_request", {}, "control")).status).to.equal("ok");
    await kernel().interrupt();
    await cell.done();
  });

  it("echoes routing identities", async () => {
    const { replyMessage } = await kernel()
      .send("shell", "kernel_info_request", {}, { idents: ["proxy", "origin"] })
      .done();
    expect(replyMessage.idents.map(String)).to.eql(["proxy", "origin"]);
  });

  it("runs a silent cell without output, count or history", async () => {
    const { reply } = await kernel().execute("'last'");
    const silent = await kernel().execute("console.log(1); display(2); const quiet = 3; quiet", { silent: true });
    const unstored = await kernel().execute("quiet", { store_history: false });
    expect(typesOf(silent)).to.eql(["busy", "idle"]);
    expect([unstored.result, unstored.reply.execution_count]).to.eql(["3", reply.execution_count]);
    const { history } = await kernel().request("history_request", { hist_access_type: "tail", n: 1, output: true });
    expect(history).to.eql([[1, reply.execution_count, ["'last'", "'last'"]]]);
  });

  it("searches history, and gives ranges of it", async () => {
    const { execution_count: start } = (await kernel().execute("7 * 6")).reply;
    await kernel().evaluate("7 * 8", "7 * 6");
    const codes = async (query) => (await kernel().request("history_request", query)).history.map(([, , code]) => code);
    expect(await codes({ hist_access_type: "search", pattern: "7 ? *", unique: true })).to.eql(["7 * 8", "7 * 6"]);
    expect(await codes({ hist_access_type: "range", session: 0, start, stop: start + 2 })).to.eql(["7 * 6", "7 * 8"]);
  });

  it("evaluates user expressions, each on its own", async () => {
    const { reply } = await kernel().execute("const u = 2", { user_expressions: { good: "u * 2", bad: "nothing" } });
    expect(reply.user_expressions.good).to.eql({ status: "ok", data: { "text/plain": "4" }, metadata: {} });
    expect(reply.user_expressions.bad).to.include({ status: "error", ename: "ReferenceError" });
  });

  it("aborts waiting cells after an error, unless told not to", async () => {
    for (const [stop, expected] of [
      [true, "aborted"],
      [false, "ok"],
    ]) {
      const failing = kernel().begin("await new Promise((resolve) => setTimeout(resolve, 50)); throw 1", {
        stop_on_error: stop,
      });
      const [waiting, question] = [kernel().begin("1"), kernel().send("shell", "kernel_info_request")];
      await Promise.all([failing.done(), waiting.done(), question.done()]);
      expect([waiting.reply.status, question.reply.status, await kernel().evaluate("2")]).to.eql([expected, "ok", "2"]);
    }
  });

  it("says whether code is complete", async () => {
    const cases = {
      complete: ["1", "", "const a = { b: 1 }", "!ls -l", "%time f()", "a?", "{ a: 1, b: 2 }", "%%metal\nkernel\n"],
      incomplete: [
        "function f() {",
        "[1,",
        "`text",
        "/* note",
        "1 +",
        "if (a)",
        "const a =",
        "class A",
        "%%metal\nkernel",
      ],
      invalid: ["1 1", "const = 2", "}", "'text"],
    };
    for (const [status, codes] of Object.entries(cases)) {
      for (const code of codes)
        expect((await kernel().request("is_complete_request", { code })).status, code).to.equal(status);
    }
    expect((await kernel().request("is_complete_request", { code: "if (a) {\n  if (b) {" })).indent).to.equal("    ");
  });

  it("asks for input through prompt()", async () => {
    async function answer(code, value) {
      const cell = kernel().begin(code);
      const request = await kernel().until(() =>
        kernel().unsolicited.find(({ parent_header: parent }) => parent.msg_id === cell.request.header.msg_id),
      );
      kernel().send("stdin", "input_reply", { value });
      return [request.content, (await cell.done()).result];
    }
    expect(await answer("prompt('Name?')", "é")).to.eql([{ prompt: "Name? ", password: false }, "'é'"]);
    expect(await answer("prompt('Size', '3')", "")).to.eql([{ prompt: "Size [3] ", password: false }, "'3'"]);
    expect((await answer("prompt('Key', { password: true })", "k"))[0].password).to.equal(true);
    expect((await kernel().execute("prompt()", { allow_stdin: false })).reply.evalue).to.include("accepts input");
  });

  describe("comms", () => {
    const comm = (type, content, buffers) => kernel().send("shell", type, content, { buffers }).done();
    const open = async (target) => (await kernel().request("comm_info_request", { target_name: target })).comms;

    it("accepts one from the client, with binary buffers both ways", async () => {
      await kernel().evaluate(`let closedWith; comms.registerTarget("reverse", (comm) => {
        comm.onMessage = ({ data, buffers }) => comm.send({ n: data.n + 1 }, { buffers: [buffers[0].reverse().subarray(1)] });
        comm.onClose = ({ data }) => (closedWith = data.why) })`);
      await comm("comm_open", { comm_id: "c", target_name: "reverse", data: {} });
      expect([await open("reverse"), await open("other")]).to.eql([{ c: { target_name: "reverse" } }, {}]);

      const exchange = await comm("comm_msg", { comm_id: "c", data: { n: 1 } }, [Buffer.of(0, 255, 7)]);
      const { content, buffers } = exchange.messages.find(({ header }) => header.msg_type === "comm_msg");
      expect([content, [...buffers[0]]]).to.eql([{ comm_id: "c", data: { n: 2 } }, [255, 0]]);

      await comm("comm_close", { comm_id: "c", data: { why: "done" } });
      expect([await open("reverse"), await kernel().evaluate("closedWith")]).to.eql([{}, "'done'"]);
    });

    it("opens one to the client, and shows its handler's error", async () => {
      const cell = await kernel().execute(
        "comms.open('widget', { a: 1 }).onMessage = () => { throw new Error('handler') }; 0",
      );
      const [{ comm_id, ...rest }] = cell.ofType("comm_open");
      expect(rest).to.eql({ target_name: "widget", data: { a: 1 } });
      expect((await comm("comm_msg", { comm_id, data: {} })).stderr).to.include("Error: handler");
    });

    it("closes one whose target is unknown", async () => {
      const exchange = await comm("comm_open", { comm_id: "d", target_name: "unknown", data: {} });
      expect(exchange.ofType("comm_close")).to.eql([{ comm_id: "d", data: {} }]);
    });
  });

  describe("bad messages", () => {
    it("never runs one that is wrongly signed, altered or repeated", async () => {
      await kernel().evaluate("let runs = 0");
      const prepare = (extras) => kernel().prepare("execute_request", { code: "runs++" }, extras);
      const altered = kernel().prepare("execute_request", { code: "0" }).frames.with(-1, '{"code":"runs++"}');
      const repeated = prepare().frames;
      for (const frames of [
        prepare({ key: "wrong" }).frames,
        prepare({ key: "" }).frames,
        altered,
        repeated,
        repeated,
      ]) {
        kernel().sendFrames("shell", frames);
      }
      expect(await kernel().evaluate("runs")).to.equal("1");
      await kernel().until(() => kernel().log.includes("its signature is wrong"));
    });

    it("ignores a malformed one on any channel", async () => {
      for (const channel of ["shell", "control", "stdin"]) {
        for (const frames of [[""], ["junk", "junk"], ["<IDS|MSG>"], ["<IDS|MSG>", "", "{", "{}", "{}", "{}"]]) {
          kernel().sendFrames(channel, frames);
        }
        kernel().send(channel, "execute_request", [1]);
        kernel().send(channel, 5);
      }
      expect(await kernel().evaluate("1")).to.equal("1");
      expect((await kernel().request("kernel_info_request", {}, "control")).status).to.equal("ok");
    });

    it("replies with the cause to a request that it cannot handle", async () => {
      for (const [type, content, cause] of [
        ["execute_request", { code: 5 }, "needs a string in content.code"],
        ["complete_request", {}, "needs a string in content.code"],
        ["history_request", { hist_access_type: "all" }, 'hist_access_type is "all"'],
        ["teleport_request", {}, 'does not handle "teleport_request"'],
      ]) {
        const reply = await kernel().request(type, content);
        expect(reply.status).to.equal("error");
        expect(reply.evalue).to.include(cause);
      }
    });
  });
});
