// The members of `nn`, besides the activations. As a module, they keep their comments in the declaration files.
export { loadCheckpoint } from "./checkpoints/load.js";
export { saveCheckpoint } from "./checkpoints/save.js";
export {
  adaptiveAvgPool2d,
  avgPool1d,
  avgPool2d,
  conv1d,
  conv2d,
  conv3d,
  convNormActivation,
  convTranspose1d,
  convTranspose2d,
  maxPool1d,
  maxPool2d,
} from "./convolution.js";
export { attention, dropout, linear } from "./functions.js";
export { inspect } from "./inspect/index.js";
export { Conv1d, Conv2d, ConvTranspose2d, Dropout, Embedding, Linear, Sequential } from "./layers/basic.js";
export { ConvBlock, ResidualBlock } from "./layers/blocks.js";
export { BatchNorm1d, BatchNorm2d, LayerNorm, RMSNorm } from "./layers/norms.js";
export { FeedForward, MultiHeadAttention, TransformerEncoderLayer } from "./layers/transformer.js";
export { loadLora, saveLora } from "./lora/files.js";
export { lora, mergeLora, removeLora } from "./lora/lora.js";
export { interpolate } from "./interpolate.js";
export { GRU, LSTM } from "./layers/recurrent.js";
export { binaryCrossEntropy, crossEntropy, huberLoss, klDiv, l1Loss, mseLoss } from "./losses.js";
export { nextTokenLoss } from "./next-token-loss.js";
export { autocast, GradScaler } from "./mixed-precision.js";
export { batchNorm, groupNorm, layerNorm, rmsNorm } from "./normalization.js";
export { Adam, AdamW, clipGradNorm, SGD } from "./optimizers.js";
export {
  constantSchedule,
  cosineSchedule,
  inverseSqrtSchedule,
  linearSchedule,
  stepSchedule,
} from "./optimizers/schedules.js";
export { quantize } from "./quantize.js";
export { rope } from "./rope.js";
export { Module } from "./layers/module.js";
