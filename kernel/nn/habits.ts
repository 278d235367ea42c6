// PyTorch's names for what is done differently here. JavaScript would take an assignment to one without a word.

const FREEZE =
  "Every float tensor in a layer gets a gradient. To freeze some, give the optimizer only the others, as in " +
  "new nn.Adam(model.head).";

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
  registerbuffer: "Keep the tensor in a field, and list the field's name in `buffers`.",
};

export const OPTIMIZER_ADVICE: Readonly<Record<string, string>> = {
  ...ADVICE,
  paramgroups: "Set optimizer.lr. For several rates, make an optimizer for each, and give them all the same gradients.",
};

export const SCALER_ADVICE: Readonly<Record<string, string>> = {
  update: "scaler.step(optimizer, gradients) also updates the scale.",
  getscale: "Write scaler.statistics.scale.",
};

/** PyTorch writes running_mean where we write runningMean, and has no # before a private name. */
export const plainName = (name: string): string => name.replaceAll(/[_#]/g, "").toLowerCase();

type Refusal = (name: string) => string | undefined;

const refusals = new WeakMap<object, Refusal>();

/** `refusal` says why a new property cannot be assigned, if it cannot. Users' subclasses may keep what they like. */
export function refuseAssignments(classes: readonly { prototype: object }[], refusal: Refusal): void {
  for (const { prototype } of classes) refusals.set(prototype, refusal);
}

/** Answers the use of a name in `advice` with an error, and enforces `refuseAssignments`. For a class with no parent. */
export function adviseOn({ prototype }: { prototype: object }, advice: Readonly<Record<string, string>>): void {
  const adviceFor = (name: string): string | undefined =>
    Object.hasOwn(advice, plainName(name)) ? advice[plainName(name)] : undefined;
  const refuse = (object: object, name: string, reason: string | undefined): void => {
    if (reason) throw new TypeError(`${object.constructor.name} has no ${name}. ${reason}`);
  };
  // Last in the chain of prototypes, so only a name that was not found reaches it.
  const missing = new Proxy(
    {},
    {
      get(base, name, object): unknown {
        if (typeof name === "string") refuse(object, name, adviceFor(name));
        return Reflect.get(base, name, object);
      },
      set(base, name, value, object): boolean {
        if (typeof name === "string") {
          const isFreezing = plainName(name) === "requiresgrad";
          refuse(object, name, isFreezing ? FREEZE : refusals.get(Object.getPrototypeOf(object))?.(name));
        }
        return Reflect.set(base, name, value, object);
      },
    },
  );
  Object.setPrototypeOf(prototype, missing);
}
