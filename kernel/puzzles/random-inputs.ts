import { createCipheriv } from "node:crypto";
import { sideSource } from "../ops/random/random.js";

/** Gives a number from 0 to below 1. */
export type Random = () => number;

const BLOCK = Buffer.alloc(1024);

/** Follows the notebook's seed, on the host, where a puzzle's answers are worked out. */
export function seededRandom(): Random {
  const { seed, stream } = sideSource();
  const key = Buffer.alloc(16);
  key.writeBigUInt64LE(seed);
  key.writeUInt32LE(stream, 8);
  const cipher = createCipheriv("aes-128-ctr", key, Buffer.alloc(16));
  let [bytes, at] = [BLOCK, BLOCK.length];
  return () => {
    if (at === bytes.length) [bytes, at] = [cipher.update(BLOCK), 0];
    at += 4;
    return bytes.readUInt32LE(at - 4) / 2 ** 32;
  };
}
