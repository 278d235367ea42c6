// Ops, layers and whole models that coremltools writes, against its own value inference, PyTorch and scikit-learn.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { STAGES } from "#kernel/coreml/classic/index.js";
import { fieldsOf } from "#kernel/coreml/format/message.js";
import { SCHEMA } from "#kernel/coreml/format/schema.js";
import { LAYER_KINDS } from "#kernel/coreml/layers/kinds.js";
import { OPS } from "#kernel/coreml/ops/index.js";
import { checkCase } from "../support/coreml-cases.js";
import { runScript } from "../support/coreml-python.js";
import { onEveryDevice } from "../support/devices.js";

describe("Core ML models from coremltools", function () {
  this.timeout(900_000);
  let folder, cases, facts;
  before(() => {
    folder = mkdtempSync(join(tmpdir(), "metalbook-coreml-"));
    runScript(
      "cases.py",
      folder,
      "ops",
      "layers",
      "networks",
      "families",
      "control",
      "masks",
      "decoders",
      "classic",
      "facts",
    );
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
    expect(fieldsOf("NeuralNetworkLayer").map(({ name }) => name)).to.include.members([...LAYER_KINDS]);
    expect(fieldsOf("Model").map(({ name }) => name)).to.include.members([...STAGES.keys()]);
  });

  it("reads every field of the messages that it runs, but for those that do not change a prediction", () => {
    const unread = new Set();
    const seen = new Set();
    const visit = (ours, theirs) => {
      if (ours === "Empty" || seen.has(theirs)) return;
      seen.add(theirs);
      const types = new Map(fieldsOf(ours).map(({ name, type }) => [name, type]));
      for (const [name, { message }] of Object.entries(facts.messages[theirs])) {
        const type = types.get(name);
        const isRun =
          (ours === "NeuralNetworkLayer" && LAYER_KINDS.has(name)) || (ours === "Model" && STAGES.has(name));
        if (!type) unread.add(name);
        else if (type === "Empty" && isRun) for (const field in facts.messages[message]) unread.add(field);
        else if (type in SCHEMA) visit(type, message);
      }
    };
    visit("Model", "CoreML.Specification.Model");
    const forTraining = ["isUpdatable", "trainingInput", "updateParams"];
    const notes = ["docString", "attributes", "names", "relativeHitRate"];
    const impliedShapes = ["inputTensor", "outputTensor"];
    const takenByNoOp = ["tupleType", "tuple", "dictionary"];
    // It asks for a cheaper product, which ours is more exact than.
    expect([...unread]).to.have.members([
      ...forTraining,
      ...notes,
      ...impliedShapes,
      ...takenByNoOp,
      "int8DynamicQuantize",
    ]);
  });

  async function expectRightAnswers(runtime) {
    const failures = [];
    for (const each of cases) {
      const options = { runtime, ...each.options };
      await checkCase({ ...each, options }).catch((error) => failures.push(`${each.name}: ${error.message}`));
    }
    expect(failures).to.deep.equal([]);
  }

  onEveryDevice(() =>
    it("gives the right answers, when it plans and when it replays", () => expectRightAnswers("metalbook")),
  );
  onEveryDevice(() => it("gives them through Apple's Core ML", () => expectRightAnswers("apple")), ["metal"]);
});
