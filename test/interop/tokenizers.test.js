import { expect } from "chai";
import { sampling, tensor } from "metalbook";
import { python, useNotebookFolder } from "../support/notebooks.js";

const TEXTS = ["The cats sat on the mat.", "", "  two  spaces ", "naïve 猫 🙂", "a<s>b</s>", "it isn't\nso, is it?"];

const PROGRAM = `
import json
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
texts = json.loads(${JSON.stringify(JSON.stringify(TEXTS))})
common = dict(vocab_size=300, special_tokens=["<unk>", "<s>", "</s>"], show_progress=False)
kinds = {
    "bytes": (models.BPE(), pre_tokenizers.ByteLevel(False), decoders.ByteLevel(),
              trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **common)),
    "pieces": (models.WordPiece(unk_token="<unk>"), pre_tokenizers.BertPreTokenizer(), decoders.WordPiece(),
               trainers.WordPieceTrainer(**common)),
    "unigram": (models.Unigram(), pre_tokenizers.Metaspace(), decoders.Metaspace(),
                trainers.UnigramTrainer(unk_token="<unk>", **common)),
}
answers = {}
for name, (model, splitter, decoder, trainer) in kinds.items():
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoder
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)])
    tokenizer.save(name + ".json")
    rows, bare = ([each.ids for each in tokenizer.encode_batch(texts, add_special_tokens=add)] for add in (True, False))
    whole, skipped = (tokenizer.decode_batch(rows, skip_special_tokens=skip) for skip in (False, True))
    answers[name] = dict(size=tokenizer.get_vocab_size(), rows=rows, bare=bare, whole=whole, skipped=skipped)
print(json.dumps(answers))`;

describe("a tokenizer, against Python's tokenizers", () => {
  const inFolder = useNotebookFolder();
  let answers;
  before(() => (answers = python(PROGRAM, inFolder())));

  for (const kind of ["bytes", "pieces", "unigram"]) {
    it(`gives the same ids and texts, for ${kind}`, async () => {
      const { vocabSize, encode, decode } = await sampling.loadTokenizer(inFolder(`${kind}.json`));
      const { rows } = answers[kind];
      expect({
        size: vocabSize,
        rows: encode(TEXTS),
        bare: encode(TEXTS, { addSpecialTokens: false }),
        whole: decode(rows),
        skipped: rows.map((row) => decode(tensor(row, { dtype: "int64" }), { skipSpecialTokens: true })),
      }).to.deep.equal(answers[kind]);
    });
  }
});
