// Takes each step of a batch from logits to tokens, on the device, and keeps what can explain it later.

import { upload } from "../graph/evaluate.js";
import { numberOf } from "../graph/live-scalar.js";
import { scoped, type Value } from "../graph/value.js";
import { randomSource, type Seed } from "../ops/random/random.js";
import { slice } from "../ops/shapes/slice.js";
import type { Adjustment } from "../sampling/changes.js";
import { type Distribution, distributionOf } from "../sampling/distribution.js";
import type { Labels } from "../sampling/explanation.js";
import { resolveSettings, type Settings } from "../sampling/options.js";
import { drawTokens } from "../sampling/sample.js";
import { Tensor } from "../tensor/tensor.js";
import { alsoSeen, type LogitsProcessor, penalize, runProcessors, seenAmong } from "./adjustments.js";
import { type GenerationOptions, listOf, samplingOptionsOf } from "./options.js";
import type { Sequence } from "./sequence.js";

/** A seed, and one of its streams. */
export type Source = readonly [seed: bigint, stream: bigint];

/** A prompt's draws depend only on the seed and its place, and the first's are those of a lone prompt. */
export function sourcesFor(count: number, seed: Seed | readonly Seed[] | undefined): Source[] {
  return Array.from({ length: count }, (_, index) => {
    const isShared = seed !== undefined && !Array.isArray(seed);
    const source = randomSource("generate", isShared ? (seed as Seed) : (seed as Seed[] | undefined)?.[index]);
    return [BigInt(numberOf(source.seed)), BigInt(isShared ? index : numberOf(source.stream))];
  });
}

const valueOf = (tensor: Tensor): Value => Tensor.valueFor("generate", tensor);

export class Chooser {
  readonly #settings: Settings;
  readonly #penalty: number;
  readonly #processors: readonly LogitsProcessor[];
  readonly #sources: Tensor;
  readonly #mostKept: number;
  /** The first steps' logits: the model's, and those that the processors gave. */
  readonly #kept: { readonly own: Tensor; readonly processed: Tensor | undefined }[] = [];
  #seen: Tensor | undefined;
  #step = 0;

  /** `first` are the first logits, and `keptBytes` the memory that logits may take unless the options say more. */
  constructor(
    options: GenerationOptions<unknown>,
    private readonly rows: readonly Sequence[],
    sources: readonly Source[],
    first: Tensor,
    keptBytes: number,
  ) {
    const logits = valueOf(first);
    this.#settings = resolveSettings("generate", logits.shape, samplingOptionsOf(options));
    this.#penalty = options.repetitionPenalty ?? 1;
    this.#processors = listOf(options.logitsProcessor);
    const bits = BigUint64Array.from(sources.flat());
    this.#sources = Tensor.build(() => upload(logits.device, "uint64", [rows.length, 2], bits));
    const stepBytes = logits.byteLength + (this.needsTokens ? 4 * logits.size : 0);
    this.#mostKept = options.keepSteps ?? Math.floor(keptBytes / stepBytes);
    if (this.#penalty !== 1)
      this.#seen = Tensor.build(() =>
        seenAmong(
          rows.map(({ tokens }) => tokens),
          logits,
        ),
      );
  }

  /** Whether each token must be read before the next is chosen. */
  get needsTokens(): boolean {
    return this.#processors.length > 0;
  }

  get keptSteps(): number {
    return this.#kept.length;
  }

  /** The next token of each row. Takes over the logits. */
  choose(own: Tensor): Tensor {
    const [seen, step] = [this.#seen, this.#step++];
    const keeps = step < this.#mostKept;
    const tokens = Tensor.build(() => {
      let logits = seen ? penalize(valueOf(own), valueOf(seen), this.#penalty) : valueOf(own);
      if (this.needsTokens)
        logits = runProcessors(
          logits,
          this.#processors,
          this.rows.map((row) => (row.stopReason ? undefined : row.context)),
        );
      if (keeps) this.#kept.push({ own, processed: this.needsTokens ? Tensor.of(logits) : undefined });
      return drawTokens(logits, this.#settings, { sources: valueOf(this.#sources), step });
    });
    if (!keeps) own.dispose();
    this.#seen = seen && Tensor.build(() => alsoSeen(valueOf(seen), valueOf(tokens)));
    seen?.dispose();
    return tokens;
  }

  /** Frees what only `choose` needs. */
  finish(): void {
    this.#seen?.dispose();
  }

  /** The model's own logits for a row at a step. Call it in a scope. */
  logitsAt(row: number, step: number): Value {
    if (step < this.keptSteps) return slice(valueOf(this.#kept[step].own), [row]);
    throw new RangeError(
      `To save memory, this generation kept the logits of only its first ${this.keptSteps} steps. ` +
        "Generate with keepSteps: Infinity to keep them all.",
    );
  }

  /** What a row's token was drawn from. The penalty is cheaper to work out again than to keep. */
  distributionAt(row: number, step: number, labels: Labels | undefined): Distribution {
    return scoped(() => {
      let logits = this.logitsAt(row, step);
      const adjustments: Adjustment<Value>[] = [];
      const adjust = (cause: string, after: Value): void =>
        void adjustments.push({ cause, before: logits, after: (logits = after) });
      const [{ tokens, prompt }, { processed }] = [this.rows[row], this.#kept[step]];
      if (this.#penalty !== 1) {
        const seen = seenAmong([tokens.slice(0, prompt.ids.length + step)], logits);
        adjust(`repetition penalty ${this.#penalty}`, penalize(logits, seen, this.#penalty));
      }
      if (processed) adjust("logitsProcessor", slice(valueOf(processed), [row]));
      const sources = slice(valueOf(this.#sources), [row]);
      return distributionOf(logits, this.#settings, labels, adjustments, { sources, step });
    });
  }
}
