// PyTorch's names for what is done differently here. JavaScript would take an assignment to one without a word.

import { onMissingProperty, plainName } from "../base/missing-properties.js";

const FREEZE =
  "Every float tensor in a layer gets a gradient, until you write layer.freeze() or model.freeze(pattern).";

/** By names without case or underscores. */
const ADVICE: Readonly<Record<string, string>> = {
  zerograd: "Gradients do not accumulate, so leave it out.",
  requiresgrad: FREEZE,
};

export const LAYER_ADVICE: Readonly<Record<string, string>> = {
  ...ADVICE,
  statedict: "Write state().",
  loadstatedict: "Write load(record).",
  namedparameters: "Write Object.entries(layer.parameters()).",
  savepretrained: "Write await model.save(folder), for a model from models.load.",
  registerbuffer: "Keep the tensor in a field, and list the field's name in `buffers`.",
};

export const OPTIMIZER_ADVICE: Readonly<Record<string, string>> = {
  ...ADVICE,
  statedict: "Write state().",
  loadstatedict: "Write load(record).",
  paramgroups: "Set optimizer.lr. For several rates, make an optimizer for each, and give them all the same gradients.",
};

export const SCALER_ADVICE: Readonly<Record<string, string>> = {
  update: "scaler.step(optimizer, gradients) also updates the scale.",
  statedict: "Pass the scaler to nn.saveCheckpoint.",
  loadstatedict: "Pass the scaler to nn.loadCheckpoint.",
  getscale: "Write scaler.statistics.scale.",
};

const LOSSES = { CrossEntropy: "crossEntropy", BCEWithLogits: "binaryCrossEntropy", KLDiv: "klDiv" };
const inSequential = (call: string): string => `the function (x) => ${call}, which nn.Sequential takes as a layer`;

/** What to write for what `torch.nn` has and `nn` has not. A class named as one of our functions needs no entry. */
export const NAMESPACE_ADVICE: Readonly<Record<string, string>> = {
  ...Object.fromEntries(Object.entries(LOSSES).map(([theirs, ours]) => [`${theirs}Loss`, `nn.${ours}(…)`])),
  Flatten: inSequential("x.flatten(1)"),
  Identity: inSequential("x"),
  Upsample: inSequential("nn.interpolate(x, { scaleFactor: 2 })"),
  ModuleList: "an array of layers, in a field",
  ModuleDict: "a record of layers, in a field",
  Parameter: "the tensor itself: every float tensor in a layer's field is a parameter",
  functional: "nn itself, as in nn.relu(x)",
  CosineAnnealingLR: "lr: nn.cosineSchedule({ peak, steps }) in the optimizer's options",
  StepLR: "lr: nn.stepSchedule({ peak, factor, every }) in the optimizer's options",
};

type Refusal = (name: string) => string | undefined;

const refusals = new WeakMap<object, Refusal>();

/** `refusal` says why a new property cannot be assigned, if it cannot. Users' subclasses may keep what they like. */
export function refuseAssignments(classes: readonly { prototype: object }[], refusal: Refusal): void {
  for (const { prototype } of classes) refusals.set(prototype, refusal);
}

/** Answers the use of a name in `advice` with an error, and enforces `refuseAssignments`. For a class with no parent. */
export function adviseOn(type: { prototype: object }, advice: Readonly<Record<string, string>>): void {
  const adviceFor = (name: string): string | undefined =>
    Object.hasOwn(advice, plainName(name)) ? advice[plainName(name)] : undefined;
  const refuse = (object: object, name: string, reason: string | undefined): void => {
    if (reason) throw new TypeError(`${object.constructor.name} has no ${name}. ${reason}`);
  };
  onMissingProperty(type, {
    get(name, object) {
      if (typeof name === "string") refuse(object, name, adviceFor(name));
    },
    set(name, object) {
      if (typeof name !== "string") return;
      const isFreezing = plainName(name) === "requiresgrad";
      refuse(object, name, isFreezing ? FREEZE : refusals.get(Object.getPrototypeOf(object))?.(name));
    },
  });
}
