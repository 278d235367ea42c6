import { strict } from "../base/strict.js";
import { activations } from "./activations.js";
import { loadCheckpoint } from "./checkpoints/load.js";
import { saveCheckpoint } from "./checkpoints/save.js";
import { adaptiveAvgPool2d, avgPool1d, avgPool2d, conv1d, conv2d, conv3d, convNormActivation } from "./convolution.js";
import { convTranspose1d, convTranspose2d, maxPool1d, maxPool2d } from "./convolution.js";
import { attention, dropout, linear } from "./functions.js";
import { inspect } from "./inspect/index.js";
import { Conv1d, Conv2d, ConvTranspose2d, Dropout, Embedding, Linear, Sequential } from "./layers/basic.js";
import { ConvBlock, ResidualBlock } from "./layers/blocks.js";
import { Module as ModuleClass } from "./layers/module.js";
import { BatchNorm1d, BatchNorm2d, LayerNorm, RMSNorm } from "./layers/norms.js";
import { FeedForward, MultiHeadAttention, TransformerEncoderLayer } from "./layers/transformer.js";
import { loadLora, saveLora } from "./lora/files.js";
import { lora, mergeLora, removeLora } from "./lora/lora.js";
import { interpolate } from "./interpolate.js";
import { GRU, LSTM } from "./layers/recurrent.js";
import { binaryCrossEntropy, crossEntropy, huberLoss, klDiv, l1Loss, mseLoss } from "./losses.js";
import { nextTokenLoss } from "./next-token-loss.js";
import { autocast, GradScaler } from "./mixed-precision.js";
import { batchNorm, groupNorm, layerNorm, rmsNorm } from "./normalization.js";
import { Adam, AdamW, clipGradNorm, SGD } from "./optimizers.js";
import { constantSchedule, cosineSchedule, inverseSqrtSchedule } from "./optimizers/schedules.js";
import { linearSchedule, stepSchedule } from "./optimizers/schedules.js";
import { quantize } from "./quantize.js";
import { rope } from "./rope.js";

/** A layer, or a network of them. Subclass it, keep tensors and other layers in fields, and write `forward`. */
export const Module = strict("Module", ModuleClass);
export type Module = ModuleClass;

/** Neural networks: operations, layers, losses and optimizers. Shapes are PyTorch's. */
export const nn = {
  ...activations,
  conv1d,
  conv2d,
  conv3d,
  convTranspose1d,
  convTranspose2d,
  convNormActivation,
  maxPool1d,
  maxPool2d,
  avgPool1d,
  avgPool2d,
  adaptiveAvgPool2d,
  interpolate,
  batchNorm,
  layerNorm,
  rmsNorm,
  groupNorm,
  linear,
  attention,
  rope,
  dropout,
  crossEntropy,
  nextTokenLoss,
  binaryCrossEntropy,
  mseLoss,
  l1Loss,
  huberLoss,
  klDiv,
  Module,
  Sequential,
  Linear,
  Embedding,
  Dropout,
  Conv1d,
  Conv2d,
  ConvTranspose2d,
  BatchNorm1d,
  BatchNorm2d,
  LayerNorm,
  RMSNorm,
  LSTM,
  GRU,
  MultiHeadAttention,
  ConvBlock,
  ResidualBlock,
  FeedForward,
  TransformerEncoderLayer,
  SGD,
  Adam,
  AdamW,
  clipGradNorm,
  constantSchedule,
  cosineSchedule,
  inverseSqrtSchedule,
  linearSchedule,
  stepSchedule,
  quantize,
  saveCheckpoint,
  loadCheckpoint,
  autocast,
  GradScaler,
  inspect,
  lora,
  saveLora,
  loadLora,
  mergeLora,
  removeLora,
};

strict("nn", nn);
