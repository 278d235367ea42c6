// One stable pass of a radix sort, by a byte of each 64-bit place. Each row is cut into tiles. The bytes in every tile
// are counted, a scan of the counts says where each tile's places go, and they are moved there.

import { BARRIER, each } from "../../graph/shaders/decoding.js";
import { Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { TEAM } from "../../graph/shaders/team.js";
import { evaluate } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { scan } from "../reduce/scan-shader.js";
import type { Reducer } from "../reduce/shader.js";

/** A threadgroup has a thread for each value of a byte. */
const DIGITS = 256;
const PER_THREAD = 8;
const SIMD_GROUPS = DIGITS / 32;
const TILE = { serial: 2 ** 16, cooperative: DIGITS * PER_THREAD };

const COUNTING: Reducer = { dtype: "uint32", identity: 0, combine: (a, b) => `${a} + ${b}` };

const DIGIT = "inline uint digit_of(ulong place, uint shift) { return uint(place >> shift) & 255u; }";

const IN_A_TILE = `
  uint row = group / p.tiles, tile = group - row * p.tiles, count = min(p.tile, p.length - tile * p.tile);
  device const ulong* from = places + (ulong(row) * p.length + tile * p.tile);
  ulong table = ulong(row) * ${DIGITS} * p.tiles;`;

const counted = (lanes: number): string => `
  SHARED Cell counts[${DIGITS}];
  for (uint digit = lane; digit < ${DIGITS}; digit += ${lanes}) put(&counts[digit], 0);
  barrier();
  for (uint at = lane; at < count; at += ${lanes}) bump(&counts[digit_of(from[at], p.shift)], 1);
  barrier();`;

const startOf = (digit: string): string => `(${digit} + tile > 0 ? ends[table + ${digit} * p.tiles + tile - 1] : 0)`;

/** A row of one tile needs no table. */
const MOVE_SERIALLY = `
  uint next[${DIGITS}];
  if (p.tiles == 1) {${counted(1)}
    for (uint digit = 0, total = 0; digit < ${DIGITS}; total += counts[digit++]) next[digit] = total;
  } else {
    for (uint digit = 0; digit < ${DIGITS}; digit++) next[digit] = ${startOf("digit")};
  }
  device ulong* to = out + ulong(row) * p.length;
  for (uint at = 0; at < count; at++) {
    ulong place = from[at];
    to[next[digit_of(place, p.shift)]++] = place;
  }`;

/** The tile is put in order in threadgroup memory first, so that neighbouring threads write to neighbouring places. */
const MOVE_COOPERATIVELY = `
  threadgroup uint counts[${SIMD_GROUPS}][${DIGITS}], starts[${DIGITS}], sums[${SIMD_GROUPS}];
  threadgroup ulong ordered[${TILE.cooperative}];
  uint simdgroup = lane / 32, member = lane % 32, ranks[${PER_THREAD}];
  ulong own[${PER_THREAD}];
  ${each("k", PER_THREAD)} {
    uint at = (simdgroup * ${PER_THREAD} + k) * 32 + member;
    own[k] = at < count ? from[at] : ~0ul;
  }
  uint start = ${startOf("lane")};
  ${each("other", SIMD_GROUPS)} counts[other][lane] = 0;
  ${BARRIER}
  ${each("k", PER_THREAD)} {
    uint digit = digit_of(own[k], p.shift), alike = ~0u;
    ${each("bit", 8)} {
      bool is_set = (digit >> bit & 1) != 0;
      uint votes = uint(simd_vote::vote_t(simd_ballot(is_set)));
      alike &= is_set ? votes : ~votes;
    }
    ranks[k] = counts[simdgroup][digit] + popcount(alike & ((1u << member) - 1));
    simdgroup_barrier(mem_flags::mem_threadgroup);
    if (alike >> member == 1) counts[simdgroup][digit] = ranks[k] + 1;
    simdgroup_barrier(mem_flags::mem_threadgroup);
  }
  ${BARRIER}
  uint total = 0;
  ${each("other", SIMD_GROUPS)} total += counts[other][lane];
  uint before = simd_prefix_exclusive_sum(total);
  if (member == 31) sums[simdgroup] = before + total;
  ${BARRIER}
  ${each("other", SIMD_GROUPS)} before += other < simdgroup ? sums[other] : 0;
  starts[lane] = start - before;
  ${each("other", SIMD_GROUPS)} {
    uint some = counts[other][lane];
    counts[other][lane] = before;
    before += some;
  }
  ${BARRIER}
  ${each("k", PER_THREAD)} ordered[counts[simdgroup][digit_of(own[k], p.shift)] + ranks[k]] = own[k];
  ${BARRIER}
  for (uint at = lane; at < count; at += ${DIGITS}) {
    ulong place = ordered[at];
    out[ulong(row) * p.length + (starts[digit_of(place, p.shift)] + at)] = place;
  }`;

/** Orders each `length` stored places by the byte that starts at bit `shift`. */
export function radixPass(places: Value, length: number, shift: number): Value {
  const { device } = places;
  const style = styleOf(device);
  const [rows, tile, lanes] = [places.size / length, TILE[style], style === "serial" ? 1 : DIGITS];
  const tiles = Math.ceil(length / tile);
  const start = (name: string): Shader => {
    const shader = new Shader(device, name);
    shader.input("places", places);
    for (const [own, number] of Object.entries({ length, tile, tiles, shift })) shader.scalar(own, "uint", number);
    shader.include(TEAM[style]);
    shader.include(DIGIT);
    return shader;
  };
  const run = (shader: Shader, body: string): void => {
    if (shader.serial)
      shader.runThreads(`uint group = id, lane = 0;${IN_A_TILE}${body}`, rows * tiles, 4 * Math.min(length, tile));
    else shader.runGroups(IN_A_TILE + body, rows * tiles, DIGITS);
  };
  const findEnds = (): Value => {
    const shader = start("count_digits");
    const table = shader.result("out", "uint32", [rows, DIGITS * tiles]);
    const deliver = `for (uint digit = lane; digit < ${DIGITS}; digit += ${lanes}) out[table + digit * p.tiles + tile] = get(&counts[digit]);`;
    run(shader, counted(lanes) + deliver);
    return scan(table, 1, COUNTING, "uint32");
  };
  const ends = style === "serial" && tiles === 1 ? device.emptyBuffer : evaluate(findEnds());
  const shader = start("move_by_digit");
  shader.buffer("ends", "const uint", ends);
  const moved = shader.result("out", "uint64", places.shape);
  run(shader, shader.serial ? MOVE_SERIALLY : MOVE_COOPERATIVELY);
  return moved;
}
