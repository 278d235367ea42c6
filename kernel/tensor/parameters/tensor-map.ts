import { Tensor } from "../tensor.js";

let count = 0;

/**
 * Like a WeakMap whose keys are tensors, but each item is kept in its tensor. A step makes several entries for every
 * parameter, and a WeakMap's are slow to add and to collect. Define each once.
 */
export class TensorMap<Item> {
  readonly #index = count++;

  get(tensor: Tensor): Item | undefined {
    return Tensor.notesOf(tensor)?.[this.#index] as Item | undefined;
  }

  has(tensor: Tensor): boolean {
    return this.get(tensor) !== undefined;
  }

  set(tensor: Tensor, item: Item): void {
    (Tensor.notesOf(tensor) ?? Tensor.startNotes(tensor, count))[this.#index] = item;
  }
}
