import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

describe("display.interact", () => {
  const kernel = useKernel();
  const modelOf = (cell, name) => cell.ofType("comm_open").find(({ data }) => data.state.description === name);
  const tell = (model, data) => kernel().send("shell", "comm_msg", { comm_id: model.comm_id, data }).done();
  const set = (cell, name, state) => tell(modelOf(cell, name), { method: "update", state, buffer_paths: [] });

  /** The text under the controls and their settings, as a front end would now show it. */
  function shown({ messages }, from = 2) {
    const outputs = new Map();
    for (const { header, content } of messages) {
      if (header.msg_type.endsWith("display_data"))
        outputs.set(content.transient.display_id, content.data["text/plain"]);
    }
    return [...outputs.values()].slice(from);
  }

  it("makes a control of each kind, and passes on their values", async () => {
    const cell = await kernel().execute(`display.interact(
      { t: [0.1, 2], n: [1, 10], p: [0, 1], size: { options: [8, 16] }, order: ["a", "b"], on: true, word: "hi" },
      (values) => Object.values(values).join())`);
    const states = ["t", "n", "p", "size", "on", "word"].map((name) => modelOf(cell, name).data.state);
    expect(states.map((state) => state.step ?? state._model_name)).to.eql([
      0.01,
      1,
      0.01,
      "DropdownModel",
      "CheckboxModel",
      "TextModel",
    ]);
    expect(shown(cell)).to.eql(["'1.05,5,0.5,8,a,true,hi'"]);
    await set(cell, "t", { value: 0.1 + 0.2 });
    await set(cell, "size", { index: 1 });
    expect(shown(cell)).to.eql(["'0.3,5,0.5,16,a,true,hi'"]);
    const reloaded = await tell(modelOf(cell, "size"), { method: "request_state" });
    expect(reloaded.ofType("comm_msg")[0].data.state).to.include({ index: 1, _model_name: "DropdownModel" });
  });

  it("keeps the settings up to date, and sends every output again to a page that asks for its controls", async () => {
    const cell = await kernel().execute("display.interact({ n: [0, 4], on: true }, ({ n }) => n * 10)");
    await set(cell, "n", { value: 3 });
    expect(shown(cell, 1)).to.eql(["n = 3, on = true", "30"]);
    const target_name = "application/vnd.metalbook.controls+json";
    const isLive = async (id) => {
      const asked = await kernel()
        .send("shell", "comm_open", { comm_id: id + "?", target_name, data: { id } })
        .done();
      return asked.ofType("comm_close")[0].data.isLive;
    };
    const { id } = cell.ofType("display_data")[0].data[target_name];
    expect([await isLive("gone"), await isLive(id)]).to.eql([false, true]);
    expect(
      cell
        .ofType("update_display_data")
        .slice(2)
        .map(({ data, metadata }) => [data["text/plain"], metadata.metalbook.place]),
    ).to.eql([
      ["n = 3, on = true", 0],
      ["30", 1],
    ]);
  });

  it("says that a progress bar was interrupted, or that its loop failed", async () => {
    const loops = [
      "for (const i of display.progress(9)) if (i === 2) { display('now'); while (true); }",
      "for (const i of display.progress(9)) if (i === 2) { display('now'); await new Promise(() => {}); }",
    ];
    for (const code of [...loops, `display.interact({ on: true }, () => { ${loops[0]} })`]) {
      const cell = kernel().begin(code);
      await cell.until(() => shown(cell, 0).includes("'now'"));
      await kernel().interrupt();
      expect(shown(await cell.done(), -2)[0], code).to.match(/2 of 9, interrupted after/);
    }
    const failed = await kernel().execute("for (const i of display.progress(9)) if (i === 2) throw new Error()");
    expect(shown(failed, 0)[0]).to.match(/2 of 9, stopped after/);
  });

  it("runs again only when a value has changed", async () => {
    const cell = await kernel().execute("let runs = 0; display.interact({ t: [0, 0.6] }, ({ t }) => `${t} ${++runs}`)");
    await set(cell, "t", { value: 0.1 + 0.2 });
    await set(cell, "t", { _view_count: 1 });
    expect(shown(cell)).to.eql(["'0.3 1'"]);
    await set(cell, "t", { value: 0.4 });
    expect(shown(cell)).to.eql(["'0.4 2'"]);
  });

  it("draws prints, displays and errors over those of the last run", async () => {
    const cell = await kernel().execute(`display.interact({ n: [0, 4] }, ({ n }) => {
      if (n === 4) throw new RangeError("too many");
      console.log("n is", n);
      for (let i = 0; i < n; i++) display(0).update(i);
    })`);
    expect(shown(cell)).to.eql(["n is 2\n", "0", "1"]);
    await set(cell, "n", { value: 3 });
    expect(shown(cell)).to.eql(["n is 3\n", "0", "1", "2"]);
    await set(cell, "n", { value: 4 });
    expect(shown(cell)[0]).to.include("too many");
    await set(cell, "n", { value: 1 });
    expect(shown(cell)).to.eql(["n is 1\n", "0", "", ""]);
    expect((await kernel().execute("console.log('mine')")).stdout).to.equal("mine\n");
  });

  it("lets no slow run draw over a later one", async () => {
    const cell = await kernel().execute(`const waiting = {};
      display.interact({ n: [0, 4] }, ({ n }) => new Promise((resolve) => (waiting[n] = () => resolve(n))))`);
    await set(cell, "n", { value: 3 });
    await kernel().evaluate("waiting[3]()", "waiting[2]()");
    expect(shown(cell)).to.eql(["3"]);
  });

  it("goes on after a run is interrupted", async () => {
    const cell = await kernel().execute(
      "display.interact({ stuck: false }, ({ stuck }) => { display(stuck); while (stuck); })",
    );
    const stuck = set(cell, "stuck", { value: true });
    await cell.until(() => shown(cell)[0] === "true");
    await kernel().interrupt();
    await stuck;
    expect((await kernel().execute("console.log('mine')")).stdout).to.equal("mine\n");
    await set(cell, "stuck", { value: false });
    expect(shown(cell)).to.eql(["false"]);
  });

  it("names the control that is wrong, and shows nothing", async () => {
    for (const control of ["[2, 1]", "[]", "5", "[8, 16, 32]", "{ min: 0, max: 1, value: 2 }"]) {
      const cell = await kernel().execute(`display.interact({ fine: true, size: ${control} }, () => 1)`);
      expect(cell.reply.evalue).to.include("display.interact: size");
      expect(cell.ofType("comm_open")).to.eql([]);
    }
  });

  it("comes with tables, rows and plots that can be updated", async () => {
    const [records] = (await kernel().execute("[{ a: 1 }, { a: 2 }]")).ofType("execute_result");
    expect(records.data["text/html"]).to.include("<table");
    const cell = await kernel().execute("display.plot([1]).update([1, 5]); display.row({ left: 1, right: '<i>' })");
    expect(cell.ofType("update_display_data")[0].data["text/plain"]).to.include("2 values from 1 to 5");
    expect(cell.ofType("display_data")[1].data["text/html"]).to.include("&#60;i&#62;");
    expect(cell.result).to.equal(undefined);
  });
});
