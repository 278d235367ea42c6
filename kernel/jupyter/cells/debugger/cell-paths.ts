// A front end finds a cell's breakpoints under a path that it works out from the cell's text. No such file is written.

export const CELL_PATHS = {
  hashMethod: "Murmur2",
  hashSeed: 0xc70f6907,
  tmpFilePrefix: "/metalbook/cells/",
  tmpFileSuffix: ".ts",
};

export function pathOfCell(code: string): string {
  return `${CELL_PATHS.tmpFilePrefix}${murmur2(Buffer.from(code), CELL_PATHS.hashSeed)}${CELL_PATHS.tmpFileSuffix}`;
}

function murmur2(bytes: Buffer, seed: number): number {
  const mix = (value: number): number => Math.imul(value, 0x5bd1e995);
  const tail = bytes.length % 4;
  let hash = seed ^ bytes.length;
  for (let at = 0; at < bytes.length - tail; at += 4) {
    const word = mix(bytes.readInt32LE(at));
    hash = mix(hash) ^ mix(word ^ (word >>> 24));
  }
  if (tail > 0) hash = mix(hash ^ bytes.readUIntLE(bytes.length - tail, tail));
  hash = mix(hash ^ (hash >>> 13));
  return (hash ^ (hash >>> 15)) >>> 0;
}
