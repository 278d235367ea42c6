// Attention's gradients in shaders. Each sum belongs to one thread, so there are no atomics, and the bits repeat.
//
// A threadgroup takes 64 keys, and goes through the queries that see them, to sum the gradients of those keys and their
// values. If there are heads enough to fill a GPU, it goes on to the head's other keys, and so can also add up the
// queries' gradients in memory. Otherwise a second shader finds those, and computes the scores once more.

import { asStrided, stored, writeInto } from "../../graph/evaluate.js";
import { allocate, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { add } from "../elementwise/elementwise.js";
import { sumOfProducts } from "../reduce/reduce.js";
import { split } from "../shapes/concat.js";
import type { AttentionGradient, Kernel } from "./problem.js";
import { BARRIER, DECLARE, declareSums, eachPlace, eachScore, fetchColumns, fetchRows, finishScores } from "./tiles.js";
import { inVectors, locate, mixRows, multiplyRows, repeat, THREADS, TILE, tiledShader } from "./tiles.js";
import { writeRows, type Rows } from "./tiles.js";

/** The registers hold sums for this many columns. Longer heads are shared out between threadgroups. */
const MOST_COLUMNS = 128;
/** About how many threadgroups fill a large GPU. */
const ENOUGH_GROUPS = 256;
/** With this many, it matters little that the last to run leave part of the GPU idle. */
const PLENTY_OF_GROUPS = 3 * ENOUGH_GROUPS;
/** Each of the threadgroups that share a head needs its own copy of the queries' gradients. */
const MOST_SHARES = 4;

function rowsOf(query: string, key: string): Record<"q" | "dq" | "dout" | "k" | "dk" | "v" | "dv", Rows> {
  const q: Rows = { name: "q", first: query, count: "p.queries", length: "depth" };
  const k: Rows = { name: "k", first: key, count: "p.keys", length: "depth" };
  const v: Rows = { ...k, name: "v", length: "width" };
  const dout: Rows = { ...q, name: "dout", length: "width" };
  return { q, k, v, dout, dq: { ...q, name: "dq" }, dk: { ...k, name: "dk" }, dv: { ...v, name: "dv" } };
}

const OF_QUERY = "(batch * p.heads + head) * p.queries + min(query, p.queries - 1)";
const PUBLISH = repeat("r", 8, "probs[y + 8 * r][x] = scores[r];");

/** From products of queries and keys to probabilities, in `probs`. */
const findProbs = (row: "query" | "key", column: string): string => `
  ${finishScores(row)}
  ${eachScore(row, column, `uint at = (${OF_QUERY}) * STATS;\nscores[r][c] = exp(scores[r][c] - stats[at] - (STATS == 2 ? stats[at + 1] : 0.0f));`)}
  ${PUBLISH}`;

/** From the gradients of the probabilities to those of the products, in `probs`. */
const findGradients = (row: string, column: string): string => `
  ${eachScore(row, column, `scores[r][c] = (scores[r][c] - means[${OF_QUERY}]) * p.scale;`)}
  ${repeat("r", 8, "scores[r] *= probs[y + 8 * r][x];")}
  ${PUBLISH}`;

const TRANSPOSE = `
  ${repeat("r", 8, "scores[r] = probs[y + 8 * r][x];")}
  ${BARRIER}
  ${repeat("i", 8, "uint r = i % 2, c = i / 2;\nprobs[x + 16 * c][y + 8 * r] = float4(scores[r][c], scores[r + 2][c], scores[r + 4][c], scores[r + 6][c]);")}`;

function byKeys(sumsQueries: boolean): string {
  const { q, dq, dout, k, dk, v, dv } = rowsOf("first", "top");
  const fetchNext = fetchColumns(k, { ...q, first: "first + 64" });
  const clearUnseen = `
    uint dq_at = p.dq_start + (share * p.batches + batch) * p.dq_batch + head * p.dq_head;
    for (uint first = 0; first < start && top == share * 64; first += 64) {
      ${writeRows(dq, "float4(0)")}
    }`;
  const addToQueries = `
    ${declareSums("query_sums", dq)}
    if (top != share * 64) {
      ${eachPlace(dq, "query_sums[r][t] = four(dq, at);")}
    }
    ${TRANSPOSE}
    ${mixRows("query_sums", k, fetchNext)}
    ${writeRows(dq, "query_sums[r][t]")}`;
  return `
  ${DECLARE}
  // Under a causal mask the first keys have the most work, so they go first.
  uint job = group % p.jobs, share = group / p.jobs / PARTS;
  uint key_heads = p.heads / p.heads_per_key, key_head = job % key_heads, batch = job / key_heads;
  ${locate("key_head", "k", "v", "dk", "dv")}
  for (uint top = share * 64; top < p.keys; top += p.shares * 64) {
    ${declareSums("key_sums", dk)}
    ${declareSums("value_sums", dv)}
    uint start = uint(clamp(long(top) - p.diagonal, 0l, long(p.queries))) / 64 * 64;
    for (uint head = key_head * p.heads_per_key; head < (key_head + 1) * p.heads_per_key; head++) {
      ${locate("head", "q", "dout")}
      ${fetchColumns(k, { ...q, first: "start" })}
      ${sumsQueries ? clearUnseen : ""}
      for (uint first = start; first < p.queries; first += 64) {
        ${multiplyRows(k, q, fetchRows(dout))}
        ${findProbs("key", "query")}
        ${mixRows("value_sums", dout, fetchColumns(v, dout))}
        ${multiplyRows(v, dout, fetchRows(q))}
        ${findGradients("key", "query")}
        ${mixRows("key_sums", q, sumsQueries ? fetchRows(k) : fetchNext)}
        ${sumsQueries ? addToQueries : ""}
      }
    }
    ${writeRows(dk, "key_sums[r][t]")}
    ${writeRows(dv, "value_sums[r][t]")}
  }`;
}

function byQueries(): string {
  const { q, dq, dout, k, v } = rowsOf("top", "first");
  return `
  ${DECLARE}
  uint job = group % p.jobs, top = (p.shares - 1 - group / p.jobs / PARTS) * 64, head = job % p.heads, batch = job / p.heads;
  ${locate("head", "q", "dq", "dout")}
  ${locate("(head / p.heads_per_key)", "k", "v")}
  uint visible = uint(clamp(long(top) + 64 + p.diagonal, 0l, long(p.keys)));
  ${declareSums("sums", dq)}
  ${fetchColumns(q, { ...k, first: "0u" })}
  for (uint first = 0; first < visible; first += 64) {
    ${multiplyRows(q, k, fetchColumns(dout, v))}
    ${findProbs("query", "key")}
    ${multiplyRows(dout, v, fetchRows(k))}
    ${findGradients("query", "key")}
    ${mixRows("sums", k, fetchColumns(q, { ...k, first: "first + 64" }))}
  }
  ${writeRows(dq, "sums[r][t]")}`;
}

export const gradientsByShader: Kernel<AttentionGradient> = (problem, newOutputs) => {
  const { queries, keys, values, result, stats, ofResult } = problem;
  const [batch, heads, queryCount, depth] = queries.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const [q, k, v, dout] = [queries, keys, values, ofResult].map(inVectors);
  // For each query, the mean of its probabilities' gradients, weighted by those probabilities.
  const means = sumOfProducts(result, width % 4 === 0 ? dout : ofResult, { axes: [3] }, "float32");
  const [dq, dk, dv] = newOutputs();
  const parts = Math.ceil(Math.max(depth, width) / MOST_COLUMNS);
  const tiles = (length: number): number => Math.ceil(Math.min(length, MOST_COLUMNS) / TILE);

  const run = (name: string, body: string, outputs: Record<string, Value>, jobs: number, shares: number): true => {
    const shader = tiledShader(name, problem, { q, k, v, dout }, outputs);
    shader.input("stats", stored(stats));
    shader.input("means", stored(means));
    for (const [key, count] of Object.entries({ jobs, shares, batches: batch })) shader.scalar(key, "uint", count);
    shader.include(`#define PARTS ${parts}u
      #define LEFT (group / p.jobs % PARTS * ${MOST_COLUMNS})
      #define DEPTH_TILES ${tiles(depth)}
      #define WIDTH_TILES ${tiles(width)}`);
    shader.runGroups(body, jobs * parts * shares, THREADS);
    return true;
  };

  const [jobs, keyBlocks] = [batch * keyHeads, Math.ceil(keyCount / TILE)];
  const shares = Math.min(Math.ceil(PLENTY_OF_GROUPS / jobs), keyBlocks, MOST_SHARES);
  if ((shares < keyBlocks && jobs * shares < ENOUGH_GROUPS) || depth % 4 !== 0) {
    run("attention_backward_keys", byKeys(false), { dk, dv }, jobs, keyBlocks);
    return run("attention_backward_queries", byQueries(), { dq }, batch * heads, Math.ceil(queryCount / TILE));
  }
  if (shares === 1 && dq.dtype === "float32") return run("attention_backward", byKeys(true), { dq, dk, dv }, jobs, 1);
  const partial = allocate(dq.device, "float32", dq.shape.with(0, shares * batch));
  run("attention_backward", byKeys(true), { dq: partial, dk, dv }, jobs, shares);
  const total = split(partial, shares, 0).reduce((sofar, share) => add(sofar, share));
  const window = asStrided(dq);
  writeInto(window.base, window, astype(total, dq.dtype));
  return true;
};
