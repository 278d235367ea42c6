import type { Config } from "./config.js";
import type { PretrainedModel } from "./pretrained-model.js";

/** A family of models, and how checkpoints name its weights. */
export interface Architecture {
  /**
   * By their names in a config's `architectures`. The first serves a config that has none. A constructor reads all of
   * its fields of the config. Its layers start blank, with no memory, and the loader gives them their dtype and device.
   */
  readonly classes: Readonly<Record<string, new (config: Config) => PretrainedModel>>;
  /** The field that holds the model under a head, such as "bert". A checkpoint's names may have it or lack it. */
  readonly basePrefix: string;
  /** Tensors that a checkpoint may have and the model not, such as old buffers. Names here have no base prefix. */
  readonly unused?: RegExp;
  /** Fields, such as "pooler", that a model with no head goes without if the checkpoint has none of their tensors. */
  readonly optional?: readonly string[];
  /** Tensors of the model that are not in its checkpoint, since `readFiles` reads them. */
  readonly elsewhere?: RegExp;
  /** Today's name for a tensor in an older checkpoint. Case and underscores do not matter. */
  rename?(name: string): string;
}
