// Reads an ML program from its protobuf.

import type { Message } from "./message.js";
import { ELEMENT_TYPES, makeLiteral } from "./program.js";
import type { Binding, Block, Content, Declared, Literal, Operation, Program, ValueType } from "./program.js";

function readType(type: Message): ValueType {
  if (type.has("stateType")) return { ...readType(type.child("stateType").child("wrappedType")), kind: "state" };
  if (type.has("listType")) return { ...readType(type.child("listType").child("type")), kind: "list" };
  if (!type.has("tensorType")) return { kind: "other" };
  const tensor = type.child("tensorType");
  const code = tensor.number("dataType");
  const element = ELEMENT_TYPES.find(({ proto }) => proto === code)?.type;
  if (!element) throw new Error(`it uses data type ${code}, which is not supported`);
  const shape = tensor
    .children("dimensions")
    .map((axis) => (axis.has("constant") ? axis.child("constant").number("size") : -1));
  return { kind: "tensor", element, shape: tensor.number("rank") < 0 ? undefined : shape };
}

function readContent(tensor: Message): Content {
  const field = tensor.choice();
  if (!field) return { elements: [] };
  const list = tensor.child(field);
  if (field === "bytes") return { bytes: list.bytes("values") };
  return { elements: field === "strings" ? list.texts("values") : list.numbers("values") };
}

function readLiteral(value: Message): Literal {
  const type = readType(value.child("type"));
  if (value.has("blobFileValue")) {
    const blob = value.child("blobFileValue");
    return makeLiteral(type, { file: blob.text("fileName"), offset: blob.number("offset") });
  }
  const immediate = value.child("immediateValue");
  if (type.kind !== "list") return makeLiteral(type, readContent(immediate.child("tensor")));
  // A list of scalars, such as a classifier's labels, is read as a vector.
  const items = immediate.child("list").children("values").map(readLiteral);
  const elements = items.flatMap(({ content }) => ("elements" in content ? content.elements : []));
  return makeLiteral({ ...type, shape: [items.length] }, { elements });
}

function readDeclared(declared: Message): Declared {
  return { name: declared.text("name"), type: readType(declared.child("type")) };
}

function readOperation(operation: Message): Operation {
  const type = operation.text("type");
  const inputs = new Map<string, Binding[]>();
  if (type.startsWith("const")) {
    for (const [name, value] of operation.entries("attributes")) {
      if (name !== "name") inputs.set(name, [readLiteral(value)]);
    }
  }
  for (const [name, argument] of operation.entries("inputs")) {
    const read = (binding: Message): Binding =>
      binding.has("value") ? readLiteral(binding.child("value")) : binding.text("name");
    inputs.set(name, argument.children("arguments").map(read));
  }
  const outputs = operation.children("outputs").map(readDeclared);
  return { type, inputs, outputs, blocks: operation.children("blocks").map((block) => readBlock(block, block)) };
}

function readBlock(block: Message, owner: Message): Block {
  return {
    inputs: owner.children("inputs").map(readDeclared),
    operations: block.children("operations").map(readOperation),
    outputs: block.texts("outputs"),
  };
}

export function readProgram(program: Message): Program {
  return new Map(
    [...program.entries("functions")].map(([name, fn]) => {
      const block = fn.entries("block_specializations").get(fn.text("opset"));
      if (!block) throw new Error(`its function "${name}" has no code for its opset, "${fn.text("opset")}"`);
      return [name, readBlock(block, fn)];
    }),
  );
}
