import { createHmac, timingSafeEqual } from "node:crypto";
import { v4 as uuid } from "uuid";
import type { Json } from "../../base/json.js";

export const PROTOCOL_VERSION = "5.5";
const DELIMITER = Buffer.from("<IDS|MSG>");
const REMEMBERED_SIGNATURES = 1 << 14;

export interface Received {
  identities: Buffer[];
  type: string;
  /** The header exactly as it was sent, which is what answers quote as their parent. */
  header: string;
  parent: Json;
  metadata: Json;
  content: Json;
  buffers: Buffer[];
}

/** A message to send. Its parts are JSON text already, so that a large one is serialised once. */
export interface Outgoing {
  type: string;
  parent: string;
  content: string | Uint8Array;
  metadata?: string;
  buffers?: Uint8Array[];
  /** As in the content of a display or an update. */
  displayId?: string;
  /** Whether it is an output whose picture has yet to be painted. */
  isUnpainted?: boolean;
}

/** Jupyter's wire format: frames to messages and back, with their signatures. */
export class Codec {
  readonly #session = uuid();
  readonly #key: string;
  readonly #hash: string;
  readonly #seen = new Set<string>();
  #sent = 0;

  constructor({ key, hash }: { key: string; hash: string }) {
    this.#key = key;
    this.#hash = hash;
  }

  encode(identities: Buffer[], message: Outgoing): Uint8Array[] {
    const header = JSON.stringify({
      msg_id: `${this.#session}_${this.#sent++}`,
      msg_type: message.type,
      session: this.#session,
      username: "metalbook",
      date: new Date().toISOString(),
      version: PROTOCOL_VERSION,
    });
    const parts = [header, message.parent, message.metadata ?? "{}", message.content].map((part) =>
      typeof part === "string" ? Buffer.from(part) : part,
    );
    return [...identities, DELIMITER, this.#sign(parts), ...parts, ...(message.buffers ?? [])];
  }

  /** Throws, naming the cause, for a message that is malformed, wrongly signed or a replay. */
  decode(frames: Buffer[]): Received {
    const split = frames.findIndex((frame) => frame.equals(DELIMITER));
    if (split < 0) throw new Error("it has no <IDS|MSG> delimiter");
    const parts = frames.slice(split + 2, split + 6);
    if (parts.length < 4) throw new Error("it has too few frames");
    if (this.#key) this.#verify(frames[split + 1], parts);

    const [header, parent, metadata, content] = parts.map(parseObject);
    if (typeof header.msg_type !== "string") throw new Error("its header has no msg_type");
    return {
      identities: frames.slice(0, split),
      type: header.msg_type,
      header: parts[0].toString(),
      parent,
      metadata,
      content,
      buffers: frames.slice(split + 6),
    };
  }

  #sign(parts: Uint8Array[]): Buffer {
    if (!this.#key) return Buffer.alloc(0);
    const hmac = createHmac(this.#hash, this.#key);
    for (const part of parts) hmac.update(part);
    return Buffer.from(hmac.digest("hex"));
  }

  #verify(signature: Buffer, parts: Buffer[]): void {
    const expected = this.#sign(parts);
    if (signature.length !== expected.length || !timingSafeEqual(signature, expected)) {
      throw new Error("its signature is wrong");
    }
    const text = signature.toString();
    if (this.#seen.has(text)) throw new Error("it repeats an earlier message");
    this.#seen.add(text);
    if (this.#seen.size > REMEMBERED_SIGNATURES) this.#seen.delete(this.#seen.values().next().value!);
  }
}

function parseObject(frame: Buffer): Json {
  // Some clients send null for an absent parent or metadata.
  const value: unknown = JSON.parse(frame.toString()) ?? {};
  if (typeof value !== "object" || Array.isArray(value)) throw new Error("one of its parts is not a JSON object");
  return value as Json;
}
