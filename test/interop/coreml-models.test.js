// Ops, layers and whole models that coremltools writes, against its own value inference, PyTorch and scikit-learn.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { STAGES } from "#kernel/coreml/classic/index.js";
import { fieldsOf } from "#kernel/coreml/format/message.js";
import { SCHEMA } from "#kernel/coreml/format/schema.js";
import { LAYERS } from "#kernel/coreml/layers/lower.js";
import { OPS } from "#kernel/coreml/ops/index.js";
import { checkCase } from "../support/coreml-cases.js";
import { converter, runScript } from "../support/coreml-python.js";
import { onEveryDevice } from "../support/devices.js";

describe("Core ML models from coremltools", function () {
  this.timeout(900_000);
  let folder, cases, facts;
  before(() => {
    folder = mkdtempSync(join(tmpdir(), "metalbook-coreml-"));
    converter("-m", "pip", "install", "--quiet", "--no-compile", "scikit-learn==1.5.1");
    runScript("cases.py", folder, "ops", "layers", "networks", "decoders", "classic", "facts");
    [cases, facts] = ["cases", "facts"].map((name) => JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8")));
  });
  after(() => rmSync(folder, { recursive: true, force: true }));

  it("implements every op of the opsets, and has a case for each", () => {
    const named = new Set(cases.flatMap(({ name }) => name.split(" ")));
    const ops = facts.ops.filter((op) => op !== "const");
    expect(ops.filter((op) => !OPS.has(op) && op !== "classify")).to.deep.equal([]);
    expect(ops.filter((op) => !named.has(op))).to.deep.equal([]);
  });

  it("declares each field as Apple's descriptors do", () => {
    const seen = new Set();
    const compare = (ours, theirs) => {
      if (seen.has(`${ours} ${theirs}`)) return;
      seen.add(`${ours} ${theirs}`);
      for (const { id, name, type, repeated } of fieldsOf(ours)) {
        const field = facts.messages[theirs][name];
        const isPackedFloats = type === "bytes" && field.type === "float" && field.repeated;
        const declared = { id, type: type in SCHEMA ? "message" : type, repeated };
        expect(isPackedFloats ? { id } : declared, `${ours}.${name}`).to.satisfy((own) =>
          Object.keys(own).every((key) => own[key] === field[key]),
        );
        if (type in SCHEMA) compare(type, field.message);
      }
    };
    compare("Model", "CoreML.Specification.Model");
    expect(new Set([...seen].map((pair) => pair.split(" ")[0]))).to.have.all.keys(Object.keys(SCHEMA));
    expect(fieldsOf("NeuralNetworkLayer").map(({ name }) => name)).to.include.members([...LAYERS.keys()]);
    expect(fieldsOf("Model").map(({ name }) => name)).to.include.members([...STAGES.keys()]);
  });

  async function expectRightAnswers(runtime) {
    const failures = [];
    for (const each of cases) {
      const options = { ...each.options, runtime };
      await checkCase({ ...each, options }).catch((error) => failures.push(`${each.name}: ${error.message}`));
    }
    expect(failures).to.deep.equal([]);
  }

  onEveryDevice(() =>
    it("gives the right answers, when it plans and when it replays", () => expectRightAnswers("metalbook")),
  );
  onEveryDevice(() => it("gives them through Apple's Core ML", () => expectRightAnswers("apple")), ["metal"]);
});
