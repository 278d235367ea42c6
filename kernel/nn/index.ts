import type { Untyped } from "../base/untyped.js";
import { strict } from "../base/strict.js";
import { adviseOnNamespace } from "../tensor/habits.js";
import type { Parameters } from "../tensor/parameters/locate.js";
import { activations } from "./activations.js";
import { NAMESPACE_ADVICE } from "./habits.js";
import * as members from "./members.js";

/** A layer, or a network of them. Subclass it, keep tensors and other layers in fields, and write `forward`. */
export const Module = strict("Module", members.Module);
export type Module = members.Module;

type NnNamespace = typeof activations & typeof members;

/** Neural networks: operations, layers, losses and optimizers. Shapes are PyTorch's. */
export const nn: NnNamespace = strict("nn", { ...activations, ...members, Module });

adviseOnNamespace("nn", nn, NAMESPACE_ADVICE);

// Its classes are types too, as in `(model: nn.Module) => …`.
export declare namespace nn {
  type Module = members.Module;
  type Sequential = members.Sequential;
  type Linear = members.Linear;
  type Embedding = members.Embedding;
  type Dropout = members.Dropout;
  type Conv1d = members.Conv1d;
  type Conv2d = members.Conv2d;
  type ConvTranspose2d = members.ConvTranspose2d;
  type BatchNorm1d = members.BatchNorm1d;
  type BatchNorm2d = members.BatchNorm2d;
  type LayerNorm = members.LayerNorm;
  type RMSNorm = members.RMSNorm;
  type LSTM = members.LSTM;
  type GRU = members.GRU;
  type MultiHeadAttention = members.MultiHeadAttention;
  type ConvBlock = members.ConvBlock;
  type ResidualBlock = members.ResidualBlock;
  type FeedForward = members.FeedForward;
  type TransformerEncoderLayer = members.TransformerEncoderLayer;
  type SGD<Target extends Parameters = Untyped> = members.SGD<Target>;
  type Adam<Target extends Parameters = Untyped> = members.Adam<Target>;
  type AdamW<Target extends Parameters = Untyped> = members.AdamW<Target>;
  type GradScaler = members.GradScaler;
}
