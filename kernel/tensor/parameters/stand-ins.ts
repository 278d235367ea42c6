// The tensors that a differentiated function is given in place of its argument's. Each has a value of its own, so that
// other uses of the same tensor count as constants.

import { quote } from "../../base/validate.js";
import { tape as note, tapes, type Tape } from "../../graph/tape.js";
import { scoped, type Value } from "../../graph/value.js";
import { detach } from "../../ops/shapes/views.js";
import { Tensor } from "../tensor.js";
import { mapTree, type Tree } from "../tree.js";
import { isFrozen } from "./frozen.js";
import { lend } from "./lend.js";
import { overwrittenError } from "./listings.js";
import { locate, type Located, type Parameter } from "./locate.js";
import { origins, tick } from "./origins.js";
import { CHECK_COMPLETE, replacing, type Field } from "./owners.js";
import { checkWritable } from "./slot.js";
import { keep, request } from "../../graph/evaluate.js";
import { HELD } from "../../graph/leftovers.js";

interface StandIn {
  /** Its place among the leaves. */
  readonly index: number;
  readonly tensor: Tensor;
  readonly value: Value;
  readonly original: Value;
}

/** The same elements as a value that is told apart from this one, though gradients pass between them. */
export function alias(value: Value): Value {
  return note(detach(value), [value], [(gradient) => gradient]);
}

const isZero = ({ form }: Value): boolean => form.kind === "constant" && form.scalar === 0;

const holds = (item: unknown, value: Value): boolean =>
  item instanceof Tensor && !item.disposed && Tensor.anyValueFor("grad", item) === value;

export class StandIns {
  /** What to find the gradients of. */
  readonly leaves: Value[] = [];
  readonly #located: Located;
  /** For each parameter, the one in the argument. */
  readonly #given: StandIn[] = [];
  /** Those that go into layers, by the tensors that they replace. */
  readonly #live = new Map<Tensor, StandIn>();

  constructor(
    private readonly operation: string,
    private readonly subject: unknown,
    private readonly tape: Tape,
  ) {
    this.#located = locate(operation, subject);
  }

  /** Calls `work` with the argument to pass, while the layers that hold its tensors have the stand-ins too. */
  during<Result>(work: (argument: unknown) => Result): Result {
    const { parameters, fields, overwritten } = this.#located;
    const replacements = new Map<Tensor, Tensor>();
    scoped(() => {
      for (const { given, live, isFrozen: isConstant } of parameters) {
        let inLayer = live && this.#live.get(live);
        if (live && !inLayer) {
          this.#live.set(live, (inLayer = this.#make(live, isConstant)));
          replacements.set(live, inLayer.tensor);
        }
        this.#given.push(given === live ? inLayer! : this.#make(given, isConstant));
      }
    });
    for (const lost of overwritten.keys()) this.tape.unused.add(Tensor.anyValueFor(this.operation, lost));

    const loose = this.#given.filter((_, index) => !parameters[index].isInLayer).values();
    const argument = mapTree(
      this.operation,
      this.subject as Tree,
      () => loose.next().value!.tensor,
      (layer) => layer,
    );
    const writes = replacing(fields, replacements);
    checkWritable(this.operation, writes);
    // A record of a layer's parameters stands for the layer, so the function may use it from outside as well.
    for (const { slot, live } of parameters)
      if (live && slot?.isWritable) writes.push([slot, this.#live.get(live)!.tensor]);
    return lend(writes, fields, () => work(argument));
  }

  /** Refuses a function whose gradients would be zero by mistake. */
  checkUse(loss: Value): void {
    const { operation, tape } = this;
    const { parameters, layers, overwritten } = this.#located;
    let lent: Set<Tensor> | undefined;
    const isLent = ({ tensor }: Field): boolean =>
      (lent ??= new Set(Array.from(this.#live.values(), (each) => each.tensor))).has(tensor);
    for (const layer of layers) layer[CHECK_COMPLETE](operation, (field) => isFrozen(field) || isLent(field));
    for (const [lost, name] of overwritten) {
      if (!tape.unused.has(Tensor.anyValueFor(operation, lost))) throw overwrittenError(operation, name);
    }
    this.#checkOuterUse(loss);
    if (tape.dependsOn(loss) || (parameters.length > 0 && parameters.every(({ given }) => given.size === 0))) return;
    throw new Error(
      parameters.every((parameter) => parameter.isFrozen)
        ? `${operation}: the argument holds no parameters, or only frozen ones.`
        : `${operation}: the loss depends on no part of the argument, so every gradient would be zero. Compute it ` +
            "from the argument, as in tensor.grad((net) => loss(net))(model). No gradient passes through detach(), " +
            "item(), toArray(), data(), comparisons, argmax() or integers.",
    );
  }

  /** Has what the function left in the layers stored, such as running statistics. */
  requestBuffers(): void {
    for (const { content } of this.#located.fields)
      if (content instanceof Tensor && content[HELD]?.graph) content.evaluate();
  }

  /** Arranges the gradients of `leaves` as the argument is arranged. */
  gradients(found: readonly Value[], loss: Value): Tree {
    const { parameters, arrange } = this.#located;
    const time = tick();
    const gradientOf = ({ name, given, live, homes }: Parameter, index: number): Tensor => {
      const own = found[this.#given[index].index];
      const ofLive = given === live ? own : live && found[this.#live.get(live)!.index];
      // An older tensor of a layer's means itself if the function took it from the argument, and else the layer's.
      const isLive = ofLive !== undefined && (given === live || isZero(own));
      if (ofLive && !isLive && !isZero(ofLive)) {
        throw new Error(
          `${this.operation}: the layer has changed since ${quote(name)} was taken from it, and the loss uses both ` +
            "the old tensor and the new. Pass the layer itself, or call parameters() again.",
        );
      }
      const value = isLive ? ofLive : own;
      // A constant gradient, as a linear function has, can still be differentiated.
      for (const outer of tapes.current) if (outer.dependsOn(loss)) outer.flat.add(value);
      const gradient = Tensor.of(request(value));
      const isReached = !isZero(value);
      origins.set(gradient, { homes: isLive ? homes : [], tensor: isLive ? undefined : given, isReached, time });
      return gradient;
    };
    return arrange(parameters.map(gradientOf));
  }

  release(): void {
    for (const leaf of this.leaves.splice(0)) leaf.release();
  }

  /** A tensor that the function reaches through an outer variable is a constant, which is seldom meant. */
  #checkOuterUse(loss: Value): void {
    const { operation, tape } = this;
    const { parameters, fields } = this.#located;
    const isUsed = (value: Value): boolean => value === loss || !tape.unused.has(value);
    const refuse = (name: string, how: string): Error =>
      new Error(
        `${operation}: the function uses ${name ? quote(name) : "its tensor"} ${how} a variable from outside, which ` +
          "counts as a constant. Take it from the argument, as in tensor.grad((w) => loss(w))(w), or from its layer " +
          "within the function. If a constant is meant, detach() it, or list it in `buffers`.",
      );
    const isInBuffer = (value: Value): boolean =>
      fields.some(({ content, isParameter }) => !isParameter && holds(content, value));
    parameters.forEach(({ name, live, isFrozen: isConstant }, index) => {
      if (isConstant) return;
      const inLayer = live && this.#live.get(live)!;
      if (inLayer && isUsed(inLayer.original) && !isInBuffer(inLayer.original)) throw refuse(name, "through");
      const { value, original } = this.#given[index];
      if (isUsed(value) || !isUsed(original) || inLayer) return;
      // The same tensor may be given twice, and needed once.
      if (!this.#given.some((other) => other.original === original && isUsed(other.value))) {
        throw refuse(name, "only through");
      }
    });
  }

  #make(source: Tensor, isConstant: boolean): StandIn {
    // A parameter that starts as a constant or an expression would give the first step a plan of its own.
    const original = keep(Tensor.anyValueFor(this.operation, source));
    const value = alias(original);
    const [tensor, index] = [Tensor.of(value), this.leaves.push(value.retain()) - 1];
    if (!isConstant) this.tape.tracked.add(value);
    this.tape.unused.add(value).add(original);
    return { index, tensor, value, original };
  }
}
