// BERT: every token attends to every other, and each part of a layer ends in a shortcut and a norm.

import { Dropout, Embedding, Linear } from "../nn/layers/basic.js";
import { Module } from "../nn/layers/module.js";
import { LayerNorm } from "../nn/layers/norms.js";
import { arange, zeros } from "../tensor/create.js";
import type { Tensor } from "../tensor/tensor.js";
import { readActivation } from "./activations.js";
import type { Architecture } from "./architecture.js";
import type { Config } from "./config.js";
import { ActivatedLinear, LayerStack, Pooler, SelfAttention } from "./encoders/layers.js";
import { TextEncoder, type EncoderInput, type EncoderOptions } from "./encoders/text-encoder.js";

const widthOf = (config: Config): number => config.size("hidden_size", 768);
const dropoutOf = (config: Config): number => config.probability("hidden_dropout_prob", 0.1);
const normOf = (config: Config): LayerNorm =>
  new LayerNorm(widthOf(config), { eps: config.number("layer_norm_eps", 1e-12) });

class BertEmbeddings extends Module {
  readonly word_embeddings: Embedding;
  readonly position_embeddings: Embedding;
  readonly token_type_embeddings: Embedding;
  readonly LayerNorm: LayerNorm;
  readonly dropout: Dropout;

  constructor(config: Config) {
    super();
    const [vocabulary, width] = [config.size("vocab_size", 30522), widthOf(config)];
    this.word_embeddings = new Embedding(vocabulary, width, { paddingId: config.tokenId("pad_token_id", vocabulary) });
    this.position_embeddings = new Embedding(config.size("max_position_embeddings", 512), width);
    this.token_type_embeddings = new Embedding(config.size("type_vocab_size", 2), width);
    this.LayerNorm = normOf(config);
    this.dropout = new Dropout(dropoutOf(config));
  }

  forward(ids: Tensor, tokenTypes?: Tensor): Tensor {
    const asIds = { dtype: "int32", device: ids.device } as const;
    const sum = this.word_embeddings
      .forward(ids)
      .add(this.token_type_embeddings.forward(tokenTypes ?? zeros(ids.shape, asIds)))
      .add(this.position_embeddings.forward(arange(ids.shape[1], asIds)));
    return this.dropout.forward(this.LayerNorm.forward(sum));
  }
}

/** Ends each part of a layer: back to the model's width, the shortcut, and a norm. */
class BertOutput extends Module {
  readonly dense: Linear;
  readonly dropout: Dropout;
  readonly LayerNorm: LayerNorm;

  constructor(config: Config, inputs: number) {
    super();
    this.dense = new Linear(inputs, widthOf(config));
    this.dropout = new Dropout(dropoutOf(config));
    this.LayerNorm = normOf(config);
  }

  forward(x: Tensor, shortcut: Tensor): Tensor {
    return this.LayerNorm.forward(this.dropout.forward(this.dense.forward(x)).add(shortcut));
  }
}

class BertAttention extends Module {
  readonly self: SelfAttention;
  readonly output: BertOutput;

  constructor(config: Config) {
    super();
    const dropout = config.probability("attention_probs_dropout_prob", 0.1);
    this.self = new SelfAttention(config, widthOf(config), { dropout, bias: true });
    this.output = new BertOutput(config, widthOf(config));
  }

  forward(x: Tensor, mask?: Tensor): Tensor {
    return this.output.forward(this.self.forward(x, mask), x);
  }
}

class BertLayer extends Module {
  readonly attention: BertAttention;
  readonly intermediate: ActivatedLinear;
  readonly output: BertOutput;

  constructor(config: Config) {
    super();
    const innerWidth = config.size("intermediate_size", 3072);
    this.attention = new BertAttention(config);
    this.intermediate = new ActivatedLinear(widthOf(config), innerWidth, readActivation(config, "hidden_act", "gelu"));
    this.output = new BertOutput(config, innerWidth);
  }

  forward(x: Tensor, mask?: Tensor): Tensor {
    const attended = this.attention.forward(x, mask);
    return this.output.forward(this.intermediate.forward(attended), attended);
  }
}

class BertModel extends TextEncoder {
  readonly embeddings: BertEmbeddings;
  readonly encoder: LayerStack;
  /** For a head that needs it. `forward` does not run it. */
  readonly pooler: Pooler | undefined;

  constructor(config: Config, hasPooler: boolean = true) {
    super(config);
    this.embeddings = new BertEmbeddings(config);
    this.encoder = new LayerStack(config.size("num_hidden_layers", 12), () => new BertLayer(config));
    this.pooler = hasPooler ? new Pooler(widthOf(config), widthOf(config), (x) => x.tanh()) : undefined;
    config.choice("position_embedding_type", ["absolute"], "absolute");
    // The last five are in Google's first configs, and nothing reads them.
    config.ignore("classifier_dropout", "tie_word_embeddings", "directionality", /^pooler_(fc|num|size|type)/);
  }

  /** The hidden states, as [batch, positions, features]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    return this.runLayers(ids, options, (x, mask) => this.encoder.forward(x, mask));
  }
}

class BertPredictionTransform extends ActivatedLinear {
  readonly LayerNorm: LayerNorm;

  constructor(config: Config) {
    super(widthOf(config), widthOf(config), readActivation(config, "hidden_act", "gelu"));
    this.LayerNorm = normOf(config);
  }

  override forward(x: Tensor): Tensor {
    return this.LayerNorm.forward(super.forward(x));
  }
}

class BertPredictions extends Module {
  bias: Tensor | undefined;
  readonly transform: BertPredictionTransform;
  readonly decoder: Linear;

  constructor(config: Config, words: Embedding) {
    super();
    this.transform = new BertPredictionTransform(config);
    this.decoder = new Linear(widthOf(config), words.weight.shape[0]);
    if (config.flag("tie_word_embeddings", true)) [this.decoder.weight, this.bias] = [words.weight, this.decoder.bias];
  }

  forward(x: Tensor): Tensor {
    return this.decoder.forward(this.transform.forward(x));
  }
}

abstract class BertWithHead extends TextEncoder {
  readonly bert: BertModel;

  constructor(config: Config, hasPooler: boolean) {
    super(config);
    this.bert = new BertModel(config, hasPooler);
  }

  protected override get base(): TextEncoder {
    return this.bert;
  }
}

class BertForMaskedLM extends BertWithHead {
  readonly cls: { predictions: BertPredictions; seq_relationship?: Linear };

  constructor(config: Config, hasPooler: boolean = false) {
    super(config, hasPooler);
    this.cls = { predictions: new BertPredictions(config, this.bert.embeddings.word_embeddings) };
  }

  /** Logits, as [batch, positions, vocabulary]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    return this.cls.predictions.forward(this.bert.forward(ids, options));
  }
}

/** It also has a head that says, from the pooler's output, whether a second sentence follows the first. */
class BertForPreTraining extends BertForMaskedLM {
  constructor(config: Config) {
    super(config, true);
    this.cls.seq_relationship = new Linear(widthOf(config), 2);
  }
}

class BertForTokenClassification extends BertWithHead {
  readonly dropout: Dropout;
  readonly classifier: Linear;

  constructor(config: Config, hasPooler: boolean = false) {
    super(config, hasPooler);
    this.dropout = new Dropout(config.probability("classifier_dropout", dropoutOf(config)));
    this.classifier = new Linear(widthOf(config), this.countLabels(config));
  }

  /** Logits, as [batch, positions, labels]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    return this.classifier.forward(this.dropout.forward(this.bert.forward(ids, options)));
  }
}

class BertForSequenceClassification extends BertForTokenClassification {
  protected override readonly classifies = true;

  constructor(config: Config) {
    super(config, true);
  }

  /** Logits, as [batch, labels]. */
  override forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    return this.classifier.forward(this.dropout.forward(this.bert.pooler!.forward(this.bert.forward(ids, options))));
  }
}

class BertForQuestionAnswering extends BertWithHead {
  readonly qa_outputs: Linear;

  constructor(config: Config) {
    super(config, false);
    this.qa_outputs = new Linear(widthOf(config), 2);
  }

  /** The logits of the answer's start and end, as [batch, positions, 2]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    return this.qa_outputs.forward(this.bert.forward(ids, options));
  }
}

export const bert: Architecture = {
  classes: {
    BertModel,
    BertForMaskedLM,
    BertForPreTraining,
    BertForSequenceClassification,
    BertForTokenClassification,
    BertForQuestionAnswering,
  },
  basePrefix: "bert",
  optional: ["pooler"],
  elsewhere: /^sentence\./,
  unused: /^(embeddings\.(position|token_type)_ids$|pooler\.|cls\.)/,
  rename: (name) => name.replace(/LayerNorm\.gamma$/, "LayerNorm.weight").replace(/LayerNorm\.beta$/, "LayerNorm.bias"),
};
