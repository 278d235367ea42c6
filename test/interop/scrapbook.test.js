import { expect } from "chai";
import { experiment } from "metalbook";
import { python } from "../support/notebooks.js";
import { codeCell, notebookOf, useRunFolder } from "../support/runs.js";

describe("Python's scrapbook", () => {
  const folder = useRunFolder();

  it("reads our records and parameters, and we read its own", async () => {
    const code = `experiment.record("loss", 1); experiment.record("loss", tensor([[0.5, NaN]]));
      experiment.record("text", "[1]"); experiment.record("plain", { ok: true, list: [1, null] });
      experiment.record("large", [2n ** 64n, 1e18, Infinity]);`;
    folder.write("ours.ipynb", notebookOf(codeCell("const seed = 1;", "parameters"), code));
    await folder.run("ours.ipynb", "-p", "seed", "7");
    const read = python(
      `
import json, nbformat, papermill, scrapbook
ours = scrapbook.read_notebook("ours.ipynb")
cells = [
    nbformat.v4.new_code_cell("rate = 1", metadata={"tags": ["parameters"]}),
    nbformat.v4.new_code_cell("""import pandas, scrapbook as sb
sb.glue("twice", 2 * rate); sb.glue("text", "12"); sb.glue("large", {"n": 2**64 + 1, "x": 1e18})
sb.glue("frame", pandas.DataFrame({"a": [1]})); sb.glue("shown", "a", "display")"""),
]
kernelspec = {"name": "python3", "language": "python", "display_name": "Python"}
papermill.execute_notebook(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec}), "theirs.ipynb", {"rate": 1.5}, progress_bar=False)
print(json.dumps([repr(dict(ours.parameters)), {name: repr(data) for name, data in ours.scraps.data_dict.items()}]))`,
      folder.root,
    );
    expect(read).to.eql([
      "{'seed': 7}",
      {
        loss: "[[0.5, nan]]",
        text: "'[1]'",
        plain: "{'ok': True, 'list': [1, None]}",
        large: "[18446744073709551616, 1e+18, inf]",
      },
    ]);
    const [{ path: _, frame, ...theirs }] = await experiment.collect(folder.path("theirs.ipynb"));
    expect(theirs).to.eql({
      rate: 1.5,
      twice: 3,
      text: "12",
      large: { n: 2n ** 64n + 1n, x: 1e18 },
      status: "finished",
    });
    expect(frame.toString("latin1", 0, 4)).to.equal("PAR1");
  });
});
