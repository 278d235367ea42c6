import { skipPrivateFields } from "../../nn/layers/private-fields.js";
import { search } from "../../nn/layers/search.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Config } from "../config.js";
import { PretrainedModel } from "../pretrained-model.js";
import { rank, readLabels, scoresOf, type LabelScore } from "./classifier.js";
import { inOnePlan, Replays } from "./replays.js";
import { Snapshot } from "./snapshot.js";

/** A model that reads a whole text or image at once. */
export abstract class Encoder extends PretrainedModel {
  /** Whether `forward` gives logits of [batch, labels]. */
  protected readonly classifies: boolean = false;
  #headLabels: readonly string[] | undefined;
  #replays: Replays | undefined;

  override get labels(): readonly string[] | undefined {
    return this.#headLabels ?? super.labels;
  }

  /** @internal */
  override finishLoading(): void {
    const asLoaded = new Snapshot(this);
    for (const layer of search(this).layers) if (layer instanceof Encoder) layer.#replays = new Replays(asLoaded);
  }

  /** Runs `work` on the inputs by one plan. `name` stands for all else that it depends on, but for the model. */
  protected infer<Inputs extends (Tensor | undefined)[]>(
    name: string,
    work: (...inputs: Inputs) => Tensor,
    ...inputs: Inputs
  ): Tensor {
    return this.#replays ? this.#replays.run(name, work, inputs) : inOnePlan(() => work(...inputs));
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
  protected startClassifying<Inputs extends (Tensor | undefined)[]>(
    topK: number,
    logitsOf: (...inputs: Inputs) => Tensor,
    ...inputs: Inputs
  ): () => LabelScore[][] {
    const scores = this.infer(
      "classify",
      (...given) => scoresOf(logitsOf(...given), this.config.problem_type),
      ...inputs,
    );
    return () => {
      using finished = scores;
      return rank(finished, this.labels!, topK);
    };
  }
}

skipPrivateFields(Encoder);
