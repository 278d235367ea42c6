import { type Field, message } from "./message.js";

const FLOAT16_ARRAY = 65552;
const MIL_TYPES = { string: 2, float16: 10 };
/** That of macOS 15, the first with state. */
const [SPECIFICATION, OPSET] = [9, "CoreML8"];
const MODEL_PATH = "com.apple.CoreML/model.mlmodel";
const MODEL_ID = "00000000-0000-4000-8000-000000000001";

function program(width: number): Uint8Array {
  const axis = (length: number): Field => [3, message([1, message([1, length])])];
  const row = message([1, message([1, MIL_TYPES.float16], [2, 2], axis(1), axis(width))]);
  const declared = (name: string, type = row): Uint8Array => message([1, name], [2, type]);
  const text = (value: string): Uint8Array =>
    message([2, message([1, message([1, MIL_TYPES.string])])], [3, message([1, message([4, message([1, value])])])]);
  const operation = (type: string, inputs: Record<string, string>, output?: string): Field => {
    const bound = Object.entries(inputs).map(([key, name]): Field => {
      return [2, message([1, key], [2, message([1, message([1, name])])])];
    });
    const outputs: Field[] = output ? [[3, declared(output)]] : [];
    return [3, message([1, type], ...bound, ...outputs, [5, message([1, "name"], [2, text(output ?? type)])])];
  };
  const block = message(
    [2, "y"],
    operation("read_state", { input: "total" }, "before"),
    operation("add", { x: "before", y: "x" }, "after"),
    operation("write_state", { input: "total", data: "after" }),
    operation("read_state", { input: "total" }, "y"),
  );
  const state = declared("total", message([5, message([1, row])]));
  const main = message([1, declared("x")], [1, state], [2, OPSET], [3, message([1, OPSET], [2, block])]);
  return message([1, 1], [2, message([1, "main"], [2, main])]);
}

/** The files of a .mlpackage that adds its input `x`, of shape [1, width], to its state, and gives the total as `y`. */
export function statefulModel(width: number): Record<string, string | Uint8Array> {
  const array = message([1, 1], [1, width], [2, FLOAT16_ARRAY]);
  const feature = (name: string, type: Field): Uint8Array => message([1, name], [3, message(type)]);
  const description = message(
    [1, feature("x", [5, array])],
    [10, feature("y", [5, array])],
    [13, feature("total", [8, message([1, array])])],
  );
  const item = { author: "com.apple.CoreML", description: "The model", name: "model.mlmodel", path: MODEL_PATH };
  const manifest = { fileFormatVersion: "1.0.0", itemInfoEntries: { [MODEL_ID]: item }, rootModelIdentifier: MODEL_ID };
  return {
    "Manifest.json": JSON.stringify(manifest),
    [`Data/${MODEL_PATH}`]: message([1, SPECIFICATION], [2, description], [502, program(width)]),
  };
}
