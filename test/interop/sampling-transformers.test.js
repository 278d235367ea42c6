import { writeFileSync } from "node:fs";
import { expect } from "chai";
import { sampling, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { python, useNotebookFolder } from "../support/notebooks.js";
import { expectClose } from "../support/tensors.js";
import { chooser } from "../support/torch.js";

const draw = chooser(3);
const cases = Array.from({ length: 40 }, () => {
  const length = draw.one(10, 1000, 32000, 128256);
  const options = {
    topK: draw.one(undefined, 1, Math.min(50, length), length / 2),
    topP: draw.one(1, 0.3, 0.9, 0.99),
    minP: draw.one(0, 0, 0.001, 0.1),
    temperature: draw.one(1, 0.4, 0.8, 1.5),
  };
  // Few are likely, as with a language model.
  const logits = draw.floats([length], 1e-9, 1).data.map((x) => Math.fround(-draw.one(1.1, 1.3, 1.7) * Math.log(x)));
  return { logits, options };
});

const PROGRAM = `
import json, torch
from transformers import MinPLogitsWarper, TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper
answers = []
for case in json.load(open("cases.json")):
    options, logits = case["options"], torch.tensor([case["logits"]], dtype=torch.float64)
    scores = TemperatureLogitsWarper(float(options["temperature"]))(None, logits)
    if "topK" in options:
        scores = TopKLogitsWarper(options["topK"])(None, scores)
    if options["topP"] < 1:
        scores = TopPLogitsWarper(options["topP"])(None, scores)
    scores = MinPLogitsWarper(options["minP"])(None, scores)
    ids = scores[0].argsort(descending=True, stable=True)[: scores.isfinite().sum()]
    answers.append({"ids": ids.tolist(), "probabilities": scores[0].softmax(-1)[ids].tolist()})
print(json.dumps(answers))`;

describe("sampling, against transformers' logits processors", () => {
  const inFolder = useNotebookFolder();
  let answers;
  before(() => {
    writeFileSync(inFolder("cases.json"), JSON.stringify(cases));
    answers = python(PROGRAM, inFolder());
  });

  onEveryDevice(() =>
    cases.forEach(({ logits, options }, index) =>
      it(`keeps the same tokens of ${logits.length} under ${JSON.stringify(options)}`, () => {
        const { ids, probabilities } = answers[index];
        const ours = sampling.distribution(tensor(logits), { ...options, order: "temperature-first" });
        expect(ours.tokenIds.join()).to.equal(ids.join());
        expectClose(ours.probabilities, probabilities, 1e-9);
      }),
    ),
  );
});
