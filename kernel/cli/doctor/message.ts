import protobuf from "protobufjs/light.js";

export type Field = readonly [id: number, value: number | string | Uint8Array];

/** A protobuf message. kernel/coreml/format/schema.ts names the fields of Core ML's. */
export function message(...fields: Field[]): Uint8Array {
  const writer = protobuf.Writer.create();
  for (const [id, value] of fields) {
    if (typeof value === "number") writer.uint32(id << 3).uint32(value);
    else writer.uint32((id << 3) | 2).bytes(Buffer.from(value));
  }
  return writer.finish();
}
