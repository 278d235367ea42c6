// Reads a compiled model's coremldata.bin. Apple does not document it: the layout is that of the files we have seen.

import { fieldsOf, Message } from "./message.js";

/** The header is the model's kind, versions, the name of its layout after that name's length, and then 32 bytes more. */
const [NAME_LENGTH_AT, NAME_AT, AFTER_NAME] = [0x1c, 0x24, 32];
const USUAL_NAME = "generic";

export class Archive {
  readonly #name: string;
  readonly #body: Buffer;

  constructor(private readonly bytes: Buffer) {
    const length = lengthAt(bytes, NAME_LENGTH_AT) || USUAL_NAME.length;
    this.#name = bytes.subarray(NAME_AT, NAME_AT + length).toString("latin1");
    this.#body = bytes.subarray(NAME_AT + length + AFTER_NAME);
  }

  /** Its number is that of the kind's field in a model. */
  get kind(): string | undefined {
    const number = this.bytes.length < 4 ? 0 : this.bytes.readUInt32LE(0);
    return fieldsOf("Model").find(({ id }) => id === number)?.name;
  }

  /** Simple stages, such as a detector's suppression, are kept as they were written. */
  get model(): Message | undefined {
    return this.#name === "spec" ? Message.decode("Model", this.#body) : undefined;
  }

  get description(): Message {
    const length = lengthAt(this.#body, 0) ?? Infinity;
    if (8 + length > this.#body.length) throw new Error("coremldata.bin is truncated or damaged");
    return Message.decode("ModelDescription", this.#body.subarray(8, 8 + length));
  }

  /** Of a pipeline. It follows the description. */
  get stageCount(): number | undefined {
    return lengthAt(this.#body, 8 + (lengthAt(this.#body, 0) ?? Infinity)) || undefined;
  }
}

const lengthAt = (bytes: Buffer, at: number): number | undefined =>
  at + 8 > bytes.length ? undefined : Number(bytes.readBigUInt64LE(at));
