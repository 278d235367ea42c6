import { planned } from "../../graph/graph.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Config } from "../config.js";
import { PretrainedModel } from "../pretrained-model.js";
import { rank, readLabels, scoresOf, type LabelScore } from "./classifier.js";
import { skipPrivateFields } from "../../nn/layers/private-fields.js";

/** Computes a tensor by one plan, which fuses what it can and frees each intermediate result after its last use. */
export const inOnePlan = (work: () => Tensor): Tensor => planned(() => work().evaluate());

/** A model that reads a whole text or image at once. */
export abstract class Encoder extends PretrainedModel {
  /** Whether `forward` gives logits of [batch, labels]. */
  protected readonly classifies: boolean = false;
  #headLabels: readonly string[] | undefined;

  override get labels(): readonly string[] | undefined {
    return this.#headLabels ?? super.labels;
  }

  /** For a head's constructor. */
  protected countLabels(config: Config): number {
    return (this.#headLabels = readLabels(config, super.labels)).length;
  }

  protected checkClassifies(): void {
    if (this.classifies) return;
    throw new TypeError(
      `classify needs a head that gives one label to each input, but this is a ${this.constructor.name}. Call ` +
        'forward, or load it with { labels: ["first", "second"] } and train the new head.',
    );
  }

  /** Queues a batch, and gives a function that waits for its best labels. */
  protected startClassifying(logits: () => Tensor, topK: number): () => LabelScore[][] {
    const scores = inOnePlan(() => scoresOf(logits(), this.config.problem_type));
    return () => {
      using finished = scores;
      return rank(finished, this.labels!, topK);
    };
  }
}

skipPrivateFields(Encoder);
