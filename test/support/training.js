// Small problems whose steps can be worked out by hand.
import { nn, tensor } from "metalbook";

/** y = w x, for one number w. */
export const scalar = (w) => new nn.Linear(1, 1, { bias: false }).update({ weight: tensor([[w]]) });

/** y = head × body × x, which starts as 3 × 2 × x. */
export class Pair extends nn.Module {
  body = scalar(2);
  head = scalar(3);

  forward(x) {
    return this.head.forward(this.body.forward(x));
  }

  get weights() {
    return [this.body.weight.item(), this.head.weight.item()];
  }
}

/** The product of the weights, so each one's gradient is the product of the others. */
export const lossOf = (model) => model.forward(tensor([1])).sum();
export const plain = (tree) => JSON.parse(JSON.stringify(tree));
