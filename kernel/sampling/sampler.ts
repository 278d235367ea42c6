// The shader that filters and draws, with one team for each row.

import type { Buffer } from "../device/buffer.js";
import { floatFor } from "../graph/dtype.js";
import { stored } from "../graph/evaluate.js";
import { untaped } from "../graph/tape.js";
import { allocate, type Value } from "../graph/value.js";
import { astype } from "../ops/elementwise/apply.js";
import { randomSource, THREEFRY } from "../ops/random/random.js";
import { includeRanking, LIST_CAPACITY, ON_A_ROW, overCandidates } from "../ops/sort/ranking.js";
import { passSummarized, runOnRows } from "../ops/sort/ranking.js";
import { Shader } from "../graph/shaders/shader.js";
import { rowsOf, summarize } from "../ops/sort/summaries.js";
import { fillHistogram, HISTOGRAM_WORDS, MEASURES } from "./histogram.js";
import type { Settings } from "./options.js";
import { REPORT } from "./report.js";

const HELPERS = `
#define TOP_K 0u
#define TOP_P 1u
#define MIN_P 2u
#define DRAW 3u

// floor(total * fraction / 2^64), but at least 1, so that a target of nothing picks the first token.
inline ulong share_of(ulong total, ulong fraction) {
  ulong t0 = total & 0xFFFFFFFFul, t1 = total >> 32, f0 = fraction & 0xFFFFFFFFul, f1 = fraction >> 32;
  ulong middle = t1 * f0 + (t0 * f0 >> 32);
  ulong share = t1 * f1 + (middle >> 32) + ((t0 * f1 + (middle & 0xFFFFFFFFul)) >> 32);
  return share == 0 ? 1 : share;
}

// The tokens still in the running: all those in so many coarse bins, then the candidates up to the last place.
struct Kept { uint bins; ulong last; };

LARGE ulong mass_of(thread const Row& row, SHARED Workspace* w, device const ulong* coarse, Kept kept, uint measure, float temperature) {
  ulong mine = 0;
  for (uint bin = row.lane; IS_LONG && bin < kept.bins; bin += LANES(row.lanes)) mine += coarse[measure * BINS + bin];
  ${overCandidates("row.first", "min(row.last, kept.last)", "mine += weight_of(float_of_key(key_at(row, place)), row.greatest, temperature);")}
  barrier();
  return tally(w->scratch, mine, row.lane, row.lanes).total;
}

inline ulong mass_of_chunks(thread const Row& row, SHARED Workspace* w) {
  ulong mine = 0;
  for (uint chunk = row.lane; chunk < row.chunks; chunk += row.lanes) {
    float mass = row.summaries[chunk].mass * share_beside(float_of_key(row.summaries[chunk].best), row.greatest);
    mine += ulong(long(mass * 1099511627776.0f + 0.5f));
  }
  barrier();
  return tally(w->scratch, mine, row.lane, row.lanes).total;
}`;

const BODY = `${ON_A_ROW}
  bool binned = IS_LONG && p.binned, by_chunks = IS_LONG && p.by_chunks;
  device Report* report = reports + group;
  device const ulong* coarse = (device const ulong*)histogram + (binned ? ulong(group) * ${HISTOGRAM_WORDS / 2} : 0);
  uint fault = extremes.best == 0 ? 1 : extremes.best == MINUS_INFINITY_KEY ? 2 : binned && coarse[3 * BINS] != p.slices ? 3 : 0;
  if (lane == 0) report->fault = fault;
  if (fault != 0) {
    if (lane == 0) tokens[group] = 0;
    return;
  }

  row.greatest = float_of_key(extremes.best);
  Kept kept = {binned ? BINS : 0u, last_place(row, last_possible_key(extremes))};
  if (binned) row.scale = coarse_scale(extremes, p.temperature);
  else shortlist(row, w, by_chunks ? bound_of_first(row, w, extremes, p.top_k, kept.last) : kept.last, 0);
  ulong whole_mass = 0;
  if (p.needs_whole_mass) whole_mass = by_chunks ? mass_of_chunks(row, w) : mass_of(row, w, coarse, kept, PLAIN, 1.0f);

  uint high = p.by_step ? p.step : group, low = p.by_step ? uint(sources[2 * group + 1]) : p.stream;
  threefry(p.by_step ? sources[2 * group] : p.seed, high, low);
  // A step's draw has the 24 bits that rand gives.
  ulong draw = p.has_draw ? p.draw : p.by_step ? ulong(high >> 8) << 40 : (ulong(high) << 32) | low;

  // Top-k, top-p and the draw each find where a running weight reaches a target.
  Span span = {0, 0};
  for (uint step = TOP_K; step <= DRAW; step++) {
    if (p.explains && step != TOP_K) {
      uint count = uint(mass_of(row, w, coarse, kept, COUNT, 0.0f));
      float mass = float(mass_of(row, w, coarse, kept, PLAIN, 1.0f));
      if (lane == 0) {
        report->counts[step - 1] = count;
        report->masses[step - 1] = mass;
      }
    }
    if (step == TOP_K ? p.top_k == p.length : step == TOP_P && !p.uses_top_p && !p.explains) continue;
    uint bin = kept.bins;
    float temperature = step == TOP_K ? 0.0f : step == TOP_P && !p.temperature_first ? 1.0f : p.temperature;
    ulong target = 0;
    if (step == MIN_P) {
      if (!p.uses_min_p) continue;
      float least = row.greatest + p.min_p_gap;
      kept.last = min(kept.last, last_place(row, float_key(least)));
      bin = min(bin, uint(coarse_depth(least, row.greatest, row.scale)));
    } else {
      uint measure = step == TOP_K ? COUNT : temperature == 1.0f ? PLAIN : TEMPERED;
      ulong available = mass_of(row, w, coarse, kept, measure, temperature);
      ulong pool = step == TOP_P && !p.temperature_first ? whole_mass : available;
      if (p.explains && step == TOP_P && lane == 0) report->top_p_mass = float(pool);
      target = step == TOP_K ? ulong(p.top_k) : share_of(pool, step == TOP_P ? p.top_p : draw);
      if (target > available || (step == TOP_P && !p.uses_top_p)) continue;
      if (binned) {
        for (uint at = lane; at < BINS; at += row.lanes) {
          put_sum(&w->weights[at], coarse[measure * BINS + at]);
          put(&w->counts[at], 0);
        }
        barrier();
        choose_bin(row, w, BINS, target);
        target -= w->weight_before;
        bin = w->bin;
      }
    }
    if (binned && bin != kept.bins) {
      kept.bins = bin;
      shortlist(row, w, kept.last, bin);
    }
    if (step == MIN_P) continue;
    span = find(row, w, kept.last, temperature, target);
    kept.last = span.last;
  }

  ${overCandidates(
    "span.first",
    "span.last",
    `tokens[group] = int(index_at(row, place));
    if (p.explains) {
      report->token = index_at(row, place);
      report->whole_mass = float(whole_mass);
      report->draw = uint(draw >> 32);
    }`,
  )}`;

/** So that rounding does not cut a token that is exactly minP times as likely as the likeliest. */
const MIN_P_SLACK = 1 + 2 ** -20;

/** Gives each row a stream of its own, and takes the number at `step` from each. */
export interface StepDraws {
  /** uint64 [rows, 2]: a seed and a stream. */
  readonly sources: Value;
  readonly step: number;
}

function fixedPoint(fraction: number): bigint {
  return BigInt(Math.floor(fraction * 2 ** 64));
}

/** Queues the shaders that filter and draw from every row. */
export function runSampler(
  operation: "sample" | "distribution",
  logits: Value,
  settings: Settings,
  tokens: Value,
  reports: Buffer,
  byStep?: StepDraws,
): void {
  const { topK, topP, minP, draw, vocabSize } = settings;
  // A given draw uses up none of the global seed's numbers.
  const { seed, stream } =
    draw !== undefined || byStep ? { seed: 0n, stream: 0 } : randomSource(operation, settings.seed);
  if (logits.size === 0) return;
  const { device } = logits;
  const rows = rowsOf(
    untaped(() => astype(logits, floatFor(logits.dtype))),
    vocabSize,
  );
  // Kept a normal float32, which a GPU will not flush to 0.
  const temperature = Math.min(Math.max(settings.temperature, 1e-37), 1e37);
  const explains = operation === "distribution";
  const temperatureFirst = settings.order === "temperature-first";
  const needsWholeMass = explains || (topP < 1 && !temperatureFirst);
  // Near the number of chunks, the bound that they give lets through more tokens than the list holds.
  const byChunks = vocabSize > LIST_CAPACITY && topK <= 0.9 * rows.chunks;
  const binned = vocabSize > LIST_CAPACITY && !byChunks;

  const histogram = binned ? allocate(device, "uint32", [rows.count, HISTOGRAM_WORDS]) : undefined;
  const summaries = summarize(rows, byChunks && needsWholeMass, histogram);
  const slices = histogram ? fillHistogram(histogram, rows, summaries, temperature) : 0;

  const shader = new Shader(device, "sample");
  passSummarized(shader, rows, summaries);
  includeRanking(shader, rows);
  for (const helper of [THREEFRY, MEASURES, REPORT, HELPERS]) shader.include(helper);
  shader.input("histogram", histogram ?? summaries);
  if (byStep) shader.input("sources", stored(byStep.sources));
  else shader.buffer("sources", "const ulong", device.emptyBuffer);
  shader.output("tokens", tokens);
  shader.buffer("reports", "Report", reports);
  shader.scalar("seed", "ulong", seed);
  shader.scalar("draw", "ulong", draw ? fixedPoint(draw) : 0);
  shader.scalar("top_p", "ulong", fixedPoint(topP % 1));
  shader.scalar("temperature", "float", temperature);
  shader.scalar(
    "min_p_gap",
    "float",
    Math.max(Math.log(minP) * (temperatureFirst ? temperature : 1) * MIN_P_SLACK, -3e38),
  );
  shader.scalar("uses_min_p", "uint", Number(minP > 0));
  shader.scalar("by_step", "uint", Number(byStep !== undefined));
  shader.scalar("step", "uint", byStep?.step ?? 0);
  shader.scalar("stream", "uint", stream);
  shader.scalar("top_k", "uint", topK);
  shader.scalar("has_draw", "uint", Number(draw !== undefined));
  shader.scalar("uses_top_p", "uint", Number(topP < 1));
  shader.scalar("temperature_first", "uint", Number(temperatureFirst));
  shader.scalar("needs_whole_mass", "uint", Number(needsWholeMass));
  shader.scalar("by_chunks", "uint", Number(byChunks));
  shader.scalar("slices", "uint", slices);
  shader.scalar("binned", "uint", Number(binned));
  shader.scalar("explains", "uint", Number(explains));
  runOnRows(shader, rows, BODY);
}
