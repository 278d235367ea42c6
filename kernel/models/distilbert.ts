// DistilBERT: BERT with no token types and no pooler, and other names for the same layers.

import { attention } from "../nn/functions.js";
import { Dropout, Embedding, Linear } from "../nn/layers/basic.js";
import { Module } from "../nn/layers/module.js";
import { LayerNorm } from "../nn/layers/norms.js";
import { arange } from "../tensor/create.js";
import type { Tensor } from "../tensor/tensor.js";
import { readActivation, type ActivationFunction } from "./activations.js";
import type { Architecture } from "./architecture.js";
import type { Config } from "./config.js";
import { LayerStack } from "./encoders/layers.js";
import { TextEncoder, type EncoderInput, type EncoderOptions } from "./encoders/text-encoder.js";
import { mergeHeads, readHeadSize, splitHeads } from "./heads.js";

const widthOf = (config: Config): number => config.size("dim", 768);
const normOf = (config: Config): LayerNorm => new LayerNorm(widthOf(config), { eps: 1e-12 });
const dropoutOf = (config: Config): Dropout => new Dropout(config.probability("dropout", 0.1));

class DistilBertEmbeddings extends Module {
  readonly word_embeddings: Embedding;
  readonly position_embeddings: Embedding;
  readonly LayerNorm: LayerNorm;
  readonly dropout: Dropout;

  constructor(config: Config) {
    super();
    const [vocabulary, width] = [config.size("vocab_size", 30522), widthOf(config)];
    this.word_embeddings = new Embedding(vocabulary, width, { paddingId: config.tokenId("pad_token_id", vocabulary) });
    this.position_embeddings = new Embedding(config.size("max_position_embeddings", 512), width);
    this.LayerNorm = normOf(config);
    this.dropout = dropoutOf(config);
  }

  forward(ids: Tensor): Tensor {
    const positions = arange(ids.shape[1], { dtype: "int32", device: ids.device });
    const sum = this.word_embeddings.forward(ids).add(this.position_embeddings.forward(positions));
    return this.dropout.forward(this.LayerNorm.forward(sum));
  }
}

class DistilBertAttention extends Module {
  readonly q_lin: Linear;
  readonly k_lin: Linear;
  readonly v_lin: Linear;
  readonly out_lin: Linear;
  readonly headSize: number;
  readonly dropout: number;

  constructor(config: Config) {
    super();
    const width = widthOf(config);
    [this.q_lin, this.k_lin, this.v_lin, this.out_lin] = Array.from({ length: 4 }, () => new Linear(width, width));
    this.headSize = readHeadSize(config, "n_heads", width);
    this.dropout = config.probability("attention_dropout", 0.1);
  }

  forward(x: Tensor, mask?: Tensor): Tensor {
    const [q, k, v] = [this.q_lin, this.k_lin, this.v_lin].map((layer) => splitHeads(layer.forward(x), this.headSize));
    return this.out_lin.forward(mergeHeads(attention(q, k, v, { mask, dropout: this.training ? this.dropout : 0 })));
  }
}

class DistilBertFeedForward extends Module {
  readonly lin1: Linear;
  readonly lin2: Linear;
  readonly dropout: Dropout;
  readonly activation: ActivationFunction;

  constructor(config: Config) {
    super();
    const innerWidth = config.size("hidden_dim", 3072);
    this.lin1 = new Linear(widthOf(config), innerWidth);
    this.lin2 = new Linear(innerWidth, widthOf(config));
    this.dropout = dropoutOf(config);
    this.activation = readActivation(config, "activation", "gelu");
  }

  forward(x: Tensor): Tensor {
    return this.dropout.forward(this.lin2.forward(this.activation(this.lin1.forward(x))));
  }
}

class DistilBertLayer extends Module {
  readonly attention: DistilBertAttention;
  readonly sa_layer_norm: LayerNorm;
  readonly ffn: DistilBertFeedForward;
  readonly output_layer_norm: LayerNorm;

  constructor(config: Config) {
    super();
    this.attention = new DistilBertAttention(config);
    this.sa_layer_norm = normOf(config);
    this.ffn = new DistilBertFeedForward(config);
    this.output_layer_norm = normOf(config);
  }

  forward(x: Tensor, mask?: Tensor): Tensor {
    const attended = this.sa_layer_norm.forward(this.attention.forward(x, mask).add(x));
    return this.output_layer_norm.forward(this.ffn.forward(attended).add(attended));
  }
}

class DistilBertModel extends TextEncoder {
  readonly embeddings: DistilBertEmbeddings;
  readonly transformer: LayerStack;

  constructor(config: Config) {
    super(config);
    this.embeddings = new DistilBertEmbeddings(config);
    this.transformer = new LayerStack(config.size("n_layers", 6), () => new DistilBertLayer(config));
    // Sinusoids are saved like any other positions. The rest belong to one head, or to older code.
    config.ignore("sinusoidal_pos_embds", "qa_dropout", "seq_classif_dropout", "tie_word_embeddings", "tie_weights_");
    config.ignore("hidden_act");
  }

  /** The hidden states, as [batch, positions, features]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    return this.runLayers(ids, options, (x, mask) => this.transformer.forward(x, mask));
  }
}

abstract class DistilBertWithHead extends TextEncoder {
  readonly distilbert: DistilBertModel;

  constructor(config: Config) {
    super(config);
    this.distilbert = new DistilBertModel(config);
  }

  protected override get base(): TextEncoder {
    return this.distilbert;
  }
}

class DistilBertForMaskedLM extends DistilBertWithHead {
  readonly vocab_transform: Linear;
  readonly vocab_layer_norm: LayerNorm;
  readonly vocab_projector: Linear;
  readonly activation: ActivationFunction;

  constructor(config: Config) {
    super(config);
    const words = this.distilbert.embeddings.word_embeddings.weight;
    this.vocab_transform = new Linear(widthOf(config), widthOf(config));
    this.vocab_layer_norm = normOf(config);
    this.vocab_projector = new Linear(widthOf(config), words.shape[0]);
    if (config.flag("tie_word_embeddings", true)) this.vocab_projector.weight = words;
    this.activation = readActivation(config, "activation", "gelu");
  }

  /** Logits, as [batch, positions, vocabulary]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    const transformed = this.activation(this.vocab_transform.forward(this.distilbert.forward(ids, options)));
    return this.vocab_projector.forward(this.vocab_layer_norm.forward(transformed));
  }
}

class DistilBertForSequenceClassification extends DistilBertWithHead {
  protected override readonly classifies = true;
  readonly pre_classifier: Linear;
  readonly dropout: Dropout;
  readonly classifier: Linear;

  constructor(config: Config) {
    super(config);
    this.pre_classifier = new Linear(widthOf(config), widthOf(config));
    this.dropout = new Dropout(config.probability("seq_classif_dropout", 0.2));
    this.classifier = new Linear(widthOf(config), this.countLabels(config));
  }

  /** Logits, as [batch, labels]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    const first = this.distilbert.forward(ids, options).slice("...", 0, null);
    return this.classifier.forward(this.dropout.forward(this.pre_classifier.forward(first).relu()));
  }
}

class DistilBertForTokenClassification extends DistilBertWithHead {
  readonly dropout: Dropout;
  readonly classifier: Linear;

  constructor(config: Config) {
    super(config);
    this.dropout = dropoutOf(config);
    this.classifier = new Linear(widthOf(config), this.countLabels(config));
  }

  /** Logits, as [batch, positions, labels]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    return this.classifier.forward(this.dropout.forward(this.distilbert.forward(ids, options)));
  }
}

class DistilBertForQuestionAnswering extends DistilBertWithHead {
  readonly dropout: Dropout;
  readonly qa_outputs: Linear;

  constructor(config: Config) {
    super(config);
    this.dropout = new Dropout(config.probability("qa_dropout", 0.1));
    this.qa_outputs = new Linear(widthOf(config), 2);
  }

  /** The logits of the answer's start and end, as [batch, positions, 2]. */
  forward(ids: EncoderInput, options: EncoderOptions = {}): Tensor {
    return this.qa_outputs.forward(this.dropout.forward(this.distilbert.forward(ids, options)));
  }
}

export const distilbert: Architecture = {
  classes: {
    DistilBertModel,
    DistilBertForMaskedLM,
    DistilBertForSequenceClassification,
    DistilBertForTokenClassification,
    DistilBertForQuestionAnswering,
  },
  basePrefix: "distilbert",
  elsewhere: /^sentence\./,
  unused: /^(embeddings\.position_ids$|vocab_)/,
};
