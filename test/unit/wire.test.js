import { expect } from "chai";
import fc from "fast-check";
import jmp from "jmp";
import { Codec } from "#kernel/jupyter/protocol/wire.js";

const SETTINGS = { seed: 5, numRuns: 200 };
const text = fc.string({ unit: "binary" });
const bytes = fc.uint8Array({ maxLength: 20 }).map((array) => Buffer.from(array));
// Through JSON and back, as -0 and its like do not survive any codec.
const object = fc
  .dictionary(text, fc.jsonValue({ maxDepth: 2, stringUnit: "binary" }))
  .map((value) => JSON.parse(JSON.stringify(value)));
const messages = fc.record({
  key: fc.string({ unit: "grapheme", minLength: 1 }),
  hash: fc.constantFrom("sha256", "sha512"),
  identities: fc.array(bytes, { maxLength: 3 }),
  type: text,
  parent: object,
  metadata: object,
  content: object,
  buffers: fc.array(fc.oneof(bytes, fc.constant(Buffer.from("<IDS|MSG>"))), { maxLength: 3 }),
});

function framesFromJmp({ key, hash, identities, type, parent, metadata, content, buffers }) {
  const message = new jmp.Message({
    idents: identities,
    header: { msg_type: type },
    parent_header: parent,
    metadata,
    content,
    buffers,
  });
  return message._encode(hash, key).map((frame) => Buffer.from(frame));
}

describe("the wire codec", () => {
  it("reads what jmp writes", () => {
    const property = fc.property(messages, (message) => {
      const { key: _key, hash: _hash, ...expected } = message;
      expect(new Codec(message).decode(framesFromJmp(message))).to.deep.include(expected);
    });
    fc.assert(property, SETTINGS);
  });

  it("writes what jmp reads", () => {
    const property = fc.property(messages, (message) => {
      const { key, hash, identities, type, parent, metadata, content, buffers } = message;
      const parts = {
        parent: JSON.stringify(parent),
        metadata: JSON.stringify(metadata),
        content: JSON.stringify(content),
      };
      const read = jmp.Message._decode(new Codec(message).encode(identities, { type, buffers, ...parts }), hash, key);
      expect(read).to.deep.include({ idents: identities, parent_header: parent, metadata, content, buffers });
      expect(read.header.msg_type).to.equal(type);
    });
    fc.assert(property, SETTINGS);
  });

  it("refuses a message with any bit of its signature or signed parts changed", () => {
    const property = fc.property(messages, fc.nat(4), fc.nat(), fc.nat(7), (message, part, place, bit) => {
      const frames = framesFromJmp(message);
      const frame = frames[message.identities.length + 1 + part];
      frame[place % frame.length] ^= 1 << bit;
      expect(() => new Codec(message).decode(frames)).to.throw("its signature is wrong");
    });
    fc.assert(property, SETTINGS);
  });

  it("refuses a message that is cut short", () => {
    const property = fc.property(messages, fc.nat(5), (message, kept) => {
      const frames = framesFromJmp(message).slice(0, message.identities.length + kept);
      expect(() => new Codec(message).decode(frames)).to.throw(/delimiter|too few frames/);
    });
    fc.assert(property, SETTINGS);
  });
});
