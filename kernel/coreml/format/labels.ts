import type { Message } from "./message.js";

/** The strings or the integers that a model lists, in whichever of two fields it has. */
export function labelsOf(
  model: Message,
  strings: string = "stringClassLabels",
  integers: string = "int64ClassLabels",
): (string | number | bigint)[] {
  return model.has(strings) ? model.child(strings).texts("vector") : model.child(integers).integers("vector");
}
