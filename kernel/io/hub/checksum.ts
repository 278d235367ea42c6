// The Hub names a file in large-file storage by its SHA-256, and any other by the hash that git gives it.

import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";

export const isSha256 = (etag: string): boolean => /^[0-9a-f]{64}$/.test(etag);
export const isChecksum = (etag: string): boolean => isSha256(etag) || /^[0-9a-f]{40}$/.test(etag);

/** False only if the etag is a checksum, and not this file's. */
export async function agreesWith(etag: string, path: string, signal: AbortSignal): Promise<boolean> {
  if (!isChecksum(etag)) return true;
  // A mirror's own etag may be a plain SHA-1, which looks like git's.
  const hashes = isSha256(etag)
    ? [createHash("sha256")]
    : [createHash("sha1").update(`blob ${statSync(path).size}\0`), createHash("sha1")];
  for await (const chunk of createReadStream(path, { signal, highWaterMark: 1 << 20 })) {
    for (const hash of hashes) hash.update(chunk);
  }
  return hashes.some((hash) => hash.digest("hex") === etag);
}
